"""Entry point of `python -m sigray`."""

from sigray.cli import main

if __name__ == "__main__":
    main()
