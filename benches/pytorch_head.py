"""The output projection and its loss, on the rows that have a target."""

import torch
from torch.utils.checkpoint import checkpoint

# With their softmax and both gradients, the logits then take at most half of a GPU's memory.
BYTES_PER_LOGIT = 24


@torch.compile
def _weighted_loss(
    hidden: torch.Tensor, head: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    logits = torch.nn.functional.linear(hidden, head)
    return (torch.nn.functional.cross_entropy(logits, targets, reduction="none") * weights).sum()


def head_loss(
    hidden: torch.Tensor, head: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """The weighted sum of each row's cross-entropy.

    Logits that would not fit are made in chunks, and again in the backward pass.
    """
    rows = len(hidden)
    if hidden.is_cuda:
        memory = torch.cuda.get_device_properties(hidden.device).total_memory
        rows = memory // (BYTES_PER_LOGIT * len(head))
    else:
        # Each step has its own number of rows, and one compilation must serve them all.
        for tensor in hidden, targets, weights:
            torch._dynamo.maybe_mark_dynamic(tensor, 0)
    if len(hidden) <= rows:
        return _weighted_loss(hidden, head, targets, weights)
    chunks = zip(hidden.split(rows), targets.split(rows), weights.split(rows), strict=True)
    losses = [
        checkpoint(_weighted_loss, states, head, ids, shares, use_reentrant=False)
        for states, ids, shares in chunks
    ]
    return torch.stack(losses).sum()
