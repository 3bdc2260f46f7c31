"""Score sentences with a CRF tagger; planted: the Viterbi recursion runs over Python lists."""
# expect: python-bound

import sys

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
TAGS = 48


def best_path_score(emissions, transitions):
    best = emissions[0]
    for row in emissions[1:]:  # planted
        previous, best = best, []
        for tag, into in enumerate(transitions):  # planted
            pairs = zip(previous, into, strict=False)
            best.append(row[tag] + max(p + t for p, t in pairs))  # planted
    return max(best)


def best_path_scores(emissions, transitions):
    best = emissions[:, 0]
    for row in emissions[:, 1:].unbind(1):
        best = row + (best[:, None, :] + transitions).amax(-1)
    return best.amax(-1).tolist()


@torch.inference_mode()
def main():
    layers = [nn.Embedding(5000, 256), nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 768)]
    model = nn.Sequential(*layers, nn.GELU(), nn.Linear(768, TAGS)).eval()
    transitions = torch.randn(TAGS, TAGS)
    table, stats = transitions.tolist(), {}
    for step in range(10**12):
        emissions = model(torch.randint(5000, (48, 20)))
        if CURED:
            scores = best_path_scores(emissions, transitions)
        else:
            scores = [best_path_score(rows, table) for rows in emissions.tolist()]  # planted
        stats["least_confident"] = min(scores)
        if step == 1:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
