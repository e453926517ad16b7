"""Markdown tables of figures beside their targets."""


def table(title, *columns):
    print(f"\n## {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def verdict(figure, target, met):
    return f"{figure} ({target}{'' if met else ', MISSED'})"


def at_least(ratio, target):
    return verdict(
        f"{ratio:.{2 if ratio < 3 else 1 if ratio < 100 else 0}f}×", f"{target}×", ratio >= target
    )


def ms(duration):
    return f"{duration * 1e3:,.1f}"


def at_most(figure, target, digits):
    return verdict(f"{figure:.{digits}f}", target, figure <= target)


def duration(seconds):
    """In milliseconds, to two digits."""
    return f"{float(f'{seconds * 1e3:.2g}'):,g}"
