"""`linalg.polar.newton_schulz` for small matrices on an NVIDIA GPU, each held in registers.

Separate batched products would spend their time moving the stack to and from memory. Import this
only where Triton is installed.
"""

from typing import Any

import torch
import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def _steps(  # type: ignore[no-untyped-def]  # Triton reads annotations as kernel types.
    stack, out, schedule, headroom, steps, rows, columns, HEIGHT: tl.constexpr, WIDTH: tl.constexpr
):
    item = tl.program_id(0)
    i, j = tl.arange(0, HEIGHT)[:, None], tl.arange(0, WIDTH)[None, :]
    inside, places = (i < rows) & (j < columns), (item * rows + i) * columns + j
    exact = tl.load(stack + places, mask=inside, other=0.0)
    matrix = (exact * (1 / tl.sqrt(tl.sum(exact * exact)))).to(tl.float32)
    half = matrix.to(tl.float16)
    gram = tl.dot(tl.trans(half), half)
    matrix /= tl.sqrt(tl.sqrt(tl.sum(gram * gram))) * tl.load(headroom + item).to(tl.float32)
    for step in range(steps):
        half = matrix.to(tl.float16)
        cubed = tl.dot(half, tl.dot(tl.trans(half), half).to(tl.float16))
        matrix = tl.load(schedule + 3 * step) * matrix + tl.load(schedule + 3 * step + 1) * cubed
    tl.store(out + places, matrix, mask=inside)


def polar_steps(stack: Any, schedule: Any, headroom: Any) -> Any:
    """The float32 result for a float64 `stack` and a float32 `schedule`, both on the GPU."""
    count, rows, columns = stack.shape
    out = torch.empty(stack.shape, dtype=torch.float32, device=stack.device)
    height, width = (max(16, triton.next_power_of_2(side)) for side in (rows, columns))
    with torch.cuda.device_of(stack):
        _steps[count,](
            stack.contiguous(), out, schedule, headroom, len(schedule), rows, columns, height, width
        )
    return out
