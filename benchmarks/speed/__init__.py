"""Time every interface against its baseline, and write docs/performance.md."""
