"""Cut the package's Fashion-MNIST subset from the full data set.

    python scripts/cut_fashion_mnist.py [FOLDER]

FOLDER holds the four gzipped IDX files of https://github.com/zalandoresearch/fashion-mnist. The default is
where Debian's package dataset-fashion-mnist puts them.
"""

import argparse
import gzip
import hashlib
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
SUBSET = Path(__file__).resolve().parent.parent / "tinygrad_edu" / "datasets" / "fashion_mnist.npz"

# Of the decompressed bytes: Debian compresses the files anew, so its .gz files differ from the publisher's.
SHA256 = {
    "train-images-idx3-ubyte": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    "t10k-images-idx3-ubyte": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    "t10k-labels-idx1-ubyte": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
}


def read_idx(folder: Path, name: str) -> NDArray[np.uint8]:
    """Read an IDX file: three bytes of format, the number of dimensions, their sizes, then the values."""
    path = folder / f"{name}.gz"
    try:
        raw = gzip.decompress(path.read_bytes())
    except (OSError, EOFError) as error:
        sys.exit(f"Cannot read {path}: {error}")
    if hashlib.sha256(raw).hexdigest() != SHA256[name]:
        sys.exit(f"{path} is not Fashion-MNIST's file: its checksum differs.")
    ndim = raw[3]
    shape = np.frombuffer(raw, dtype=">u4", count=ndim, offset=4)
    return np.frombuffer(raw, dtype=np.uint8, offset=4 + 4 * ndim).reshape(shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=DEBIAN_FOLDER)
    folder = parser.parse_args().folder
    # The publisher shuffled both splits, so their first images are a fair sample.
    np.savez_compressed(
        SUBSET,
        train_images=read_idx(folder, "train-images-idx3-ubyte")[:6000],
        train_labels=read_idx(folder, "train-labels-idx1-ubyte")[:6000],
        test_images=read_idx(folder, "t10k-images-idx3-ubyte")[:1000],
        test_labels=read_idx(folder, "t10k-labels-idx1-ubyte")[:1000],
    )
    print(f"Wrote {SUBSET} ({SUBSET.stat().st_size / 1e6:.1f} MB)")


if __name__ == "__main__":
    main()
