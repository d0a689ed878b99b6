"""`auto` takes a GPU only if the installed torch has kernels that run on it."""

import pytest
import torch

from leap_core import InputError
from leap_core.models.devices import resolve_device

RECENT = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"


def pretend(monkeypatch, capability, targets):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", targets.split)


@pytest.mark.parametrize(
    ("capability", "targets", "device"),
    [
        ((9, 0), RECENT, "cuda"),  # H100
        ((8, 9), RECENT, "cuda"),  # L4, on the binary of an earlier minor version
        ((12, 1), RECENT, "cuda"),
        ((7, 0), RECENT, "cpu"),  # V100: sm_75 is of its major version, but later
        ((6, 1), f"{RECENT} compute_120", "cpu"),  # GTX 1080
        ((12, 0), "sm_80 sm_90", "cpu"),  # RTX 5090, with an older torch
        ((12, 0), "sm_80 sm_90 compute_90", "cuda"),
        ((12, 0), "sm_90a compute_90a", "cpu"),
        ((9, 0), "sm_90a", "cuda"),
        ((10, 3), "sm_100f", "cuda"),
        ((12, 0), "compute_100f", "cpu"),
        ((9, 4), "gfx90a gfx942", "cuda"),  # ROCm
    ],
)
def test_auto_follows_the_compatibility_rules_of_cuda(monkeypatch, capability, targets, device):
    pretend(monkeypatch, capability, targets)
    assert resolve_device("auto").type == device


def test_a_named_gpu_without_kernels_is_refused_with_the_reason(monkeypatch):
    pretend(monkeypatch, (6, 1), RECENT)
    with pytest.raises(InputError, match="is sm_61, but this build of torch has kernels only for"):
        resolve_device("cuda")
