"""What is checked of any launch, whether of source or of machine code."""

from npurig.device.errors import AclError


def check_some_blocks(blocks: int) -> None:
    """ACL checks this itself, before the runtime sees the launch."""
    if blocks == 0:
        raise AclError(100000, "aclrtLaunchKernel", "a launch needs at least 1 block")
