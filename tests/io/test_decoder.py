import os
import signal
import threading
import time

import numpy as np
import pytest

from sigray.corpora.synthetic import SyntheticWriter
from sigray.errors import MissingFileError, UnreadableError
from sigray.io import decoder as decoder_module
from sigray.io.decoder import DecoderProcess
from sigray.io.document import open_document


@pytest.fixture
def tiff_path(tmp_path, save_image):
    return save_image(tmp_path / "two.tif", SyntheticWriter(1).sign(0), SyntheticWriter(2).sign(0))


@pytest.fixture
def decoder():
    yield (decoder := DecoderProcess())
    decoder.close()


def test_subprocess_matches_in_process_decoding(decoder, tiff_path):
    with pytest.raises(MissingFileError):
        decoder.open_document(tiff_path.with_name("absent.tif"))
    actual, expected = decoder.open_document(tiff_path), open_document(tiff_path)
    assert (actual.name, actual.sha256, actual.page_count) == (expected.name, expected.sha256, 2)
    assert np.array_equal(
        next(actual.iter_pages([2])).pixels, next(expected.iter_pages([2])).pixels
    )


@pytest.mark.parametrize("extra_bytes", [0, -1], ids=["shared", "piped"])
def test_pages_do_not_alias_shared_memory(decoder, tiff_path, monkeypatch, extra_bytes):
    expected = [page.pixels for page in open_document(tiff_path).iter_pages()]
    monkeypatch.setattr(decoder_module, "SHARED_MEMORY_BYTES", expected[0].size + extra_bytes)
    actual = [page.pixels for page in decoder.open_document(tiff_path).iter_pages()]
    assert len(actual) == 2 and all(map(np.array_equal, expected, actual, strict=True))


def test_idle_subprocess_does_not_time_out(decoder, tiff_path):
    pages = decoder.open_document(tiff_path).iter_pages()
    original_timeout, decoder._timeout_seconds = decoder._timeout_seconds, 0.01
    time.sleep(3 * decoder_module.WATCHDOG_INTERVAL_SECONDS)
    decoder._timeout_seconds = original_timeout
    assert len(list(pages)) == 2


def test_document_is_readable_after_another_is_opened(decoder, tiff_path, save_image):
    first = decoder.open_document(tiff_path)
    second = decoder.open_document(
        save_image(tiff_path.with_name("other.png"), SyntheticWriter(3).sign(0))
    )
    for document, seed in (first, 1), (second, 3):
        assert np.array_equal(next(document.iter_pages([1])).pixels, SyntheticWriter(seed).sign(0))


@pytest.mark.parametrize("signal_number", [signal.SIGSEGV, signal.SIGSTOP], ids=["crash", "hang"])
def test_crash_or_hang_fails_only_the_current_document(decoder, tiff_path, signal_number):
    pages = decoder.open_document(tiff_path).iter_pages()
    next(pages)
    original_timeout, decoder._timeout_seconds = decoder._timeout_seconds, 0.3
    os.kill(decoder._process.pid, signal_number)
    with pytest.raises(UnreadableError, match="crashed its decoder"):
        next(pages)
    decoder._timeout_seconds = original_timeout
    assert len(list(decoder.open_document(tiff_path).iter_pages())) == 2


def test_time_in_the_run_queue_does_not_count_toward_the_timeout(decoder, tiff_path, monkeypatch):
    pages = decoder.open_document(tiff_path).iter_pages()
    decoder._timeout_seconds, pid = 0.05, decoder._process.pid
    monkeypatch.setattr(decoder_module, "_read_process_clock", lambda _: 0.0)
    os.kill(pid, signal.SIGSTOP)
    threading.Timer(
        3 * decoder_module.WATCHDOG_INTERVAL_SECONDS, os.kill, [pid, signal.SIGCONT]
    ).start()
    assert len(list(pages)) == 2


@pytest.mark.parametrize("crashed", [False, True])
def test_prefetched_page_is_not_returned_for_another_document(
    decoder, tmp_path, save_image, crashed
):
    first_path, second_path = (
        save_image(tmp_path / f"{seed}.png", SyntheticWriter(seed).sign(0)) for seed in (1, 2)
    )
    decoder.open_document(first_path, prefetch=True)
    if crashed:
        decoder._process.kill()
        decoder._process.wait()
    document = decoder.open_document(second_path, prefetch=True)
    for _ in range(2):
        assert np.array_equal(next(document.iter_pages()).pixels, SyntheticWriter(2).sign(0))
