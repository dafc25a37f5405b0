"""Build ZIP files for tests."""

import io
import zipfile


def make_zip(members, compression=zipfile.ZIP_DEFLATED, **index_overrides):
    """Return the bytes of a ZIP file.

    Args:
        members: The content of each member, by name.
        compression: A `zipfile` compression constant.
        index_overrides: `ZipInfo` attributes to overwrite in each member's central directory entry.
    """
    with zipfile.ZipFile(stream := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
            for attribute, value in index_overrides.items():
                setattr(archive.filelist[-1], attribute, value)
    return stream.getvalue()
