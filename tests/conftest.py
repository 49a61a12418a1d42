import signal

import pytest

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts out ignoring Ctrl-C


@pytest.fixture(scope="session")
def model_dir(tmp_path_factory):
    """A saved two-branch model with random weights."""
    from tiny import tiny_model

    folder = tmp_path_factory.mktemp("model")
    tiny_model(window_seconds=4.0).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def backbone_dir(tmp_path_factory):
    """A tiny HuBERT with random weights."""
    from tiny import save_backbone

    return save_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def corpus_dir(tmp_path_factory):
    from speech import write_corpus

    return write_corpus(tmp_path_factory.mktemp("corpus"))
