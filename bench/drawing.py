"""The results as Markdown tables and as an SVG chart."""

from html import escape

from .measuring import Score, Workload

Results = dict[Workload, dict[str, Score]]

COLOURS = {"echod": "#0b62a4", "Netty": "#d9822b", "Go": "#3a9c6b", "socat": "#8e6bb8"}
CAPTION = "Each server as a ratio to echod; longer is better"
OTHER_COLOUR = "#8a8a8a"
WIDTH, LABEL_WIDTH, FULL_BAR, ROW, TITLE_ROW = 720, 150, 440, 17, 30


def table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def score_table(results: Results) -> str:
    """Only the first contender has a figure, since the machine's drift would set the medians of
    the others at odds with their ratios."""
    names = list({name: None for scores in results.values() for name in scores})

    first, *others = names
    return table(["Workload", "Unit", first, *(f"{first} / {name}" for name in others)], [
        [workload.title, workload.unit, f"{scores[first].figure:,.0f}",
         *(f"{1 / scores[name].ratio:.2f}" if name in scores else "-" for name in others)]
        for workload, scores in results.items()])


def chart(results: Results) -> str:
    shapes = [f'<text x="10" y="{ROW}">{CAPTION}</text>']
    top = ROW + 6
    for workload, scores in results.items():
        top += TITLE_ROW
        shapes.append(f'<text x="10" y="{top - 7}" font-weight="bold">'
                      f"{escape(workload.title)}: {workload.unit}</text>")
        best = max(score.ratio for score in scores.values())
        for name, score in scores.items():
            length = round(FULL_BAR * score.ratio / best)
            colour = COLOURS.get(name.partition(",")[0], OTHER_COLOUR)
            shapes += [
                f'<text x="{LABEL_WIDTH - 8}" y="{top + 12}" text-anchor="end">'
                f"{escape(name)}</text>",
                f'<rect x="{LABEL_WIDTH}" y="{top + 1}" width="{length}" height="{ROW - 3}" '
                f'fill="{colour}"/>',
                f'<text x="{LABEL_WIDTH + length + 6}" y="{top + 12}">{score.ratio:.2f}</text>']
            top += ROW
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top + 12}" '
        'font-family="sans-serif" font-size="13">',
        f"<title>{CAPTION}</title>",
        '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])
