"""Find the long-run distribution of a dense Markov chain with one very long matrix power."""

import torch

torch.set_num_threads(1)
STATES = 3500
HORIZON = 2**32 - 1


def transition_matrix():
    p = torch.rand(STATES, STATES, dtype=torch.float64)
    return p.div_(p.sum(dim=1, keepdim=True))


def main():
    p = transition_matrix()
    print("ready", flush=True)
    while True:
        top = torch.linalg.matrix_power(p, HORIZON)[0].argmax().item()
        print(f"top state {top}", flush=True)


if __name__ == "__main__":
    main()
