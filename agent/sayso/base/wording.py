"""Numbers in sentences."""


def count(number: int, noun: str, *, plural: str | None = None, zero: str = "0") -> str:
    """For example "1 call" or "1,200 calls". Give `plural` for a noun that does not just take an s."""
    amount = f"{number:,}" if number else zero
    return f"{amount} {noun}" if number == 1 else f"{amount} {plural or noun + 's'}"
