import multiprocessing

import pytest
import torch

import mmsearch
from mmsearch import MMSearchError
from mmsearch.encoders.siglip import Siglip
from mmsearch.errors import ModelError
from mmsearch.runtime import devices, forks
from mmsearch.runtime.devices import choose_device, choose_dtype, choose_precision, in_batches
from mmsearch.runtime.precision import IS_X86, describe_precision

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")],
)
def test_a_batch_that_does_not_fit_is_halved(error):
    def double(rows):
        if len(rows) > 2:
            raise error
        return 2 * rows

    with pytest.warns(UserWarning, match="out of memory"):
        assert in_batches(double, torch.arange(9), 8).tolist() == list(range(0, 18, 2))
    with pytest.raises(RuntimeError, match="shape"):
        in_batches(lambda rows: rows.view(7), torch.arange(9), 8)


@pytest.mark.parametrize("device", ["cuda:99", "tpu", 3.5])
def test_a_device_that_is_not_there_is_an_error(device):
    with pytest.raises(MMSearchError, match="device"):
        choose_device(device)


@pytest.mark.parametrize(
    ("flags", "dtype"),
    [
        (["avx512_bf16", "sse4a"], torch.bfloat16),
        (["avx512_bf16", "amx_bf16"], torch.bfloat16),
        (["avx512_bf16"], torch.float32),
        (["sse4a"], torch.float32),
    ],
)
def test_a_cpu_uses_bf16_only_where_it_is_faster(monkeypatch, flags, dtype):
    capabilities = dict.fromkeys(flags, True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert choose_dtype(torch.device("cpu")) == dtype


def test_the_precision_can_be_set(monkeypatch):
    monkeypatch.delenv("MMSEARCH_PRECISION", raising=False)
    assert choose_precision(CPU) == ("int8" if IS_X86 else "fp32")
    assert choose_precision(torch.device("cuda")) == "fp16"
    monkeypatch.setenv("MMSEARCH_PRECISION", "FP32")
    assert choose_precision(CPU) == choose_precision(torch.device("cuda")) == "fp32"
    assert (choose_dtype(CPU), describe_precision()) == (torch.float32, "fp32")
    monkeypatch.setenv("MMSEARCH_PRECISION", "int4")
    with pytest.raises(MMSearchError, match="MMSEARCH_PRECISION must be one of"):
        choose_precision(CPU)


@pytest.fixture
def seen_gpu(monkeypatch):
    """A stand-in for a GPU that torch sees."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "_cuda_works", devices._cuda_works.__wrapped__)


def too_old(*_, **__):
    raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider...")


def test_a_gpu_that_cannot_be_used_gives_way_to_the_cpu(seen_gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (10**8, 10**10))
    for ones, reason in [(too_old, "no kernel image"), (lambda *_, **__: torch.eye(8), "0.1 GB")]:
        monkeypatch.setattr(torch, "ones", ones)
        with pytest.warns(UserWarning, match=f"Using the CPU.*{reason}"):
            assert choose_device() == CPU


def test_a_gpu_that_was_asked_for_is_blamed_and_not_the_checkpoint(seen_gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (6, 1))
    monkeypatch.setattr(torch.nn.Module, "to", too_old)
    monkeypatch.setattr("mmsearch.encoders.loading._default", Siglip)
    with pytest.raises(ModelError, match="Cannot use cuda:0 .*no kernel image.*device='cpu'"):
        mmsearch.load_model(device="cuda:0")


def use_the_gpu(encoder):
    for use in (lambda: choose_device("cuda"), lambda: encoder.encode_sentences(["a dog"])):
        with pytest.raises(ModelError, match="forked after CUDA.*in each worker"):
            use()
    with pytest.warns(UserWarning, match="Using the CPU.*forked after CUDA"):
        assert choose_device() == CPU


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_child_forked_after_cuda_is_told_what_to_do(seen_gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(forks, "_cuda_owner", None)
    encoder = Siglip(torch.device("cuda"))
    child = multiprocessing.get_context("fork").Process(target=use_the_gpu, args=[encoder])
    child.start()
    child.join()
    assert child.exitcode == 0 and choose_device("cuda").type == "cuda"
