"""Running out of memory or disk space. Each library raises an error of its own for these."""

import errno
import re

from ptr.utils.errors import InputError

_MEMORY = re.compile(r"out of memory|can(no|')t allocate memory|failed to allocate|bad.alloc", re.I)
_DISK = re.compile(
    # The last two are how torch reports a failed write.
    r"no space left|file too large|quota exceeded|PytorchStreamWriter failed|unexpected pos \d",
    re.I,
)


def format_resource_error(error: Exception) -> str | None:
    if isinstance(error, InputError):
        return None
    is_disk_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    if isinstance(error, MemoryError) or _MEMORY.search(str(error)):
        return (
            "ran out of memory. In training, lower --per_device_train_batch_size and raise "
            "--gradient_accumulation_steps, or add --activation_checkpointing. A smaller model "
            "helps everywhere, and so may --device cpu or a lower --max_seq_length."
        )
    if is_disk_full or _DISK.search(str(error)):
        return (
            "ran out of disk space. Earlier models and output files are intact. Free some space, "
            "or write elsewhere; training continues with --resume_from_checkpoint."
        )
    return None
