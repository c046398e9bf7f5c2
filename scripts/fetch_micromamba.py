"""Installs micromamba from conda-forge into a folder, for a machine that has no conda. It needs PyPI's py-rattler."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main() -> None:
    packages = await solve(["conda-forge"], ["micromamba"], virtual_packages=VirtualPackage.detect())
    await install(packages, target_prefix=sys.argv[1], show_progress=False)


if __name__ == "__main__":
    asyncio.run(main())
