"""Looking at a long recording through a few pieces of it."""


def spread(length: int, count: int, size: int) -> list[slice]:
    """`count` evenly spread slices of `size` items, from first to last; one slice if they would cover all."""
    if length <= count * size:
        return [slice(0, length)]
    starts = (index * (length - size) // max(count - 1, 1) for index in range(count))
    return [slice(start, start + size) for start in starts]
