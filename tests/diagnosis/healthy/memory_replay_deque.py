"""Train a Q-network from a replay buffer, a deque with a maxlen, that is still filling."""

import itertools
import random
from collections import deque, namedtuple

import numpy as np
import torch
from torch import nn

torch.set_num_threads(1)
Transition = namedtuple("Transition", "state action reward next_state")
ACTIONS, BATCH = 6, 32


class Agent:
    def __init__(self):
        self.q = nn.Sequential(
            nn.Conv2d(4, 32, 8, stride=4),
            nn.ReLU(),
            nn.Conv2d(32, 64, 4, stride=2),
            nn.ReLU(),
            nn.Conv2d(64, 64, 3),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(64 * 7 * 7, ACTIONS),
        )
        self.opt = torch.optim.SGD(self.q.parameters(), lr=1e-3)
        self.replay = deque(maxlen=20_000)  # A full buffer holds about 570 MB.

    def values(self, states):
        return self.q(torch.from_numpy(np.stack(states)).float() / 255)

    @torch.no_grad()
    def act(self, state):
        return random.randrange(ACTIONS) if random.random() < 0.3 else self.greedy(state)

    def greedy(self, state):
        return self.values([state]).argmax().item()

    def learn(self):
        batch = Transition(*zip(*random.sample(self.replay, BATCH), strict=True))
        with torch.no_grad():
            target = torch.tensor(batch.reward) + 0.9 * self.values(batch.next_state).amax(1)
        chosen = self.values(batch.state)[torch.arange(BATCH), torch.tensor(batch.action)]
        self.opt.zero_grad()
        nn.functional.smooth_l1_loss(chosen, target).backward()
        self.opt.step()


def main():
    agent, rng = Agent(), np.random.default_rng(0)
    state = rng.integers(0, 256, (4, 84, 84), dtype=np.uint8)
    for step in itertools.count():
        action = agent.act(state)
        next_state = rng.integers(0, 256, state.shape, dtype=np.uint8)
        agent.replay.append(Transition(state, action, random.random(), next_state))
        state = next_state
        if step >= BATCH and step % 4 == 0:
            agent.learn()
        if step == 2 * BATCH:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
