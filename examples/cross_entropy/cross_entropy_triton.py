import torch
import triton
import triton.language as tl


@triton.jit
def cross_entropy_kernel(logits_ptr, labels_ptr, loss_ptr, best_ptr, classes, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    logits_ptr += row * classes
    logits = tl.load(logits_ptr + columns, mask=columns < classes, other=-float("inf"))
    peak, best = tl.max(logits.to(tl.float32), 0, return_indices=True)
    chosen = tl.load(logits_ptr + tl.load(labels_ptr + row))
    tl.store(loss_ptr + row, tl.log(tl.sum(tl.exp(logits - peak))) + (peak - chosen))
    tl.store(best_ptr + row, best)


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    rows, classes = logits.shape
    assert classes <= 16384, "a row must fit in one program"
    loss, best = logits.new_empty(rows), torch.empty_like(labels)
    block = triton.next_power_of_2(classes)
    cross_entropy_kernel[(rows,)](logits, labels, loss, best, classes, block, num_warps=8)
    return loss, best
