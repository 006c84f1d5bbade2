"""`conda_install.py PREFIX PACKAGE...` installs conda-forge packages where micromamba is missing."""

import asyncio
import sys

import rattler


async def main(prefix, *packages):
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
