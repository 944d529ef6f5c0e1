"""The shape at which the network sees a photo, in training and in prediction."""


def own_shape(height: int, width: int, size: int) -> tuple[int, int]:
    """A height and width near a photo's shape, in multiples of 32, with about a square's area."""
    cells = size // 32
    short = max(round(cells / min(max(width / height, height / width) ** 0.5, 3)), 1)
    sides = 32 * short, 32 * (cells**2 // short)
    return sides if width >= height else sides[::-1]
