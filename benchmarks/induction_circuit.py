"""Times the estimated circuit of a pretrained model on repeated random tokens, and lists the heads that it finds.

Beside each head it prints the induction score, which comes from the head's attention alone. It downloads the model.
"""

import argparse
import time
from collections import defaultdict

import abrupt
import torch
from train_step import print_table, table_row

SEQUENCES, HALF = 32, 32


def repeated(first: torch.Tensor, second: torch.Tensor) -> abrupt.Batch:
    """Only the targets that a repeat would give away count."""
    tokens = torch.cat([first, second], 1)
    weights = (torch.arange(2 * HALF - 1) >= HALF).float().expand(SEQUENCES, -1)
    return abrupt.Batch(tokens=tokens[:, :-1], targets=tokens[:, 1:], weights=weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="EleutherAI/pythia-14m")
    model = abrupt.load(parser.parse_args().model)
    tokens, others = torch.randint(1000, 10000, (2, SEQUENCES, HALF), generator=torch.Generator().manual_seed(0))
    batch = repeated(tokens, tokens)

    start = time.perf_counter()
    rows = abrupt.circuit(model, batch, repeated(others, tokens), method="integrated")
    print(f"{len(rows)} edges in {time.perf_counter() - start:.0f} s")

    effects: dict[str, float] = defaultdict(float)
    for row in rows:
        effects[row["writer"]] += row["effect"]
    heads = {f"blocks.{row['layer']}.attn.{row['head']}": row for row in abrupt.attention(model, batch)}
    ranked = sorted(heads, key=lambda head: -effects[head])
    listed = [head for head in ranked if head in ranked[:6] or heads[head]["kind"] == "induction"]
    print_table(
        ["head", "rank", "effect of its edges", "kind", "induction score"],
        [
            table_row(
                head,
                ranked.index(head) + 1,
                f"{effects[head]:.2f}",
                heads[head]["kind"],
                f"{heads[head]['induction']:.2f}",
            )
            for head in listed
        ],
    )
    checked = sorted((row for row in rows if "exact_effect" in row), key=lambda row: -row["effect"])
    print_table(
        ["writer", "reader", "estimate", "exact"],
        [
            table_row(row["writer"], row["reader"], f"{row['effect']:.2f}", f"{row['exact_effect']:.2f}")
            for row in checked
        ],
    )


if __name__ == "__main__":
    main()
