"""Learns to balance Gymnasium's CartPole by proximal policy optimisation."""

import argparse

import gymnasium
import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import funcgrad as fg
from funcgrad import nn, random

WORLDS, HORIZON, PASSES = 16, 64, 10
DISCOUNT, TRACE_DECAY, CLIP = 0.98, 0.8, 0.2


class Agent(nn.Module):
    policy: nn.MLP
    critic: nn.MLP


@fg.jit
def act(agent, observations, key):
    key, choice_key = random.split(key)
    return random.categorical(choice_key, agent.policy(observations)), key


def action_costs(agent, observations, actions):
    return nn.cross_entropy_loss(agent.policy(observations), actions, reduction="none", axis=-1)


@fg.jit
def assess(agent, observations, actions, rewards, following, fell, ended):
    """The rollout as training examples, with generalised advantage estimates."""

    def look_back(later, now):
        error, is_last = now
        advantage = error + DISCOUNT * TRACE_DECAY * ~is_last * later
        return advantage, advantage

    values = agent.critic(observations)[..., 0]
    # An episode that only ran out of time is worth what would have followed.
    errors = rewards + DISCOUNT * ~fell * agent.critic(following)[..., 0] - values
    _, advantages = fg.scan(look_back, np.zeros(WORLDS), (errors, ended), reverse=True)
    costs = action_costs(agent, observations, actions)
    examples = observations, actions, costs, advantages, advantages + values
    return [x.reshape(-1, *x.shape[2:]) for x in examples]


def loss(agent, observations, actions, old_costs, advantages, returns):
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    ratios = np.exp(old_costs - action_costs(agent, observations, actions))
    gains = np.minimum(ratios * advantages, np.clip(ratios, 1 - CLIP, 1 + CLIP) * advantages)
    return 0.5 * nn.mse_loss(agent.critic(observations)[..., 0], returns) - gains.mean()


@fg.jit
def step(optimiser, agent, state, batch):
    return optimiser.step(agent, nn.clip_by_global_norm(fg.grad(loss)(agent, *batch), 0.5), state)


def make_worlds(count):
    mode = {"autoreset_mode": gymnasium.vector.AutoresetMode.DISABLED}
    return gymnasium.make_vec("CartPole-v1", count, "sync", vector_kwargs=mode)


def play(current_agent, worlds, observations, key):
    """Yields one step of every world at a time, and restarts the episodes that end."""
    while True:
        actions, key = act(current_agent(), observations, key)
        following, rewards, fell, timed_out, _ = worlds.step(actions)
        ended = fell | timed_out
        yield observations, actions, rewards, following, fell, ended
        observations = worlds.reset(options={"reset_mask": ended})[0] if ended.any() else following


def mean_return(agent, episodes, key, seed):
    worlds = make_worlds(episodes)
    totals, running = np.zeros(episodes), np.ones(episodes, bool)
    for _, _, rewards, _, _, ended in play(lambda: agent, worlds, worlds.reset(seed=seed)[0], key):
        totals += rewards * running
        running &= ~ended
        if not running.any():
            return totals.mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=60, help=f"of {WORLDS * HORIZON} steps each")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", default="ppo.png")
    options = parser.parse_args()

    keys = random.split(random.key(options.seed), 4)
    agent = Agent(
        policy=nn.MLP([4, 64, 64, 2], key=keys[0], activation=nn.tanh),
        critic=nn.MLP([4, 64, 64, 1], key=keys[1], activation=nn.tanh),
    )
    optimiser = nn.Adam(nn.CosineDecay(2e-3, options.rounds * PASSES * 4), eps=1e-5)
    state, worlds = optimiser.init(agent), make_worlds(WORLDS)
    experience = play(lambda: agent, worlds, worlds.reset(seed=options.seed)[0], keys[2])
    totals, returns = np.zeros(WORLDS), []

    for number in (bar := trange(options.rounds, unit="round")):
        rollout = [next(experience) for _ in range(HORIZON)]
        for _, _, rewards, _, _, ended in rollout:
            returns.extend((totals + rewards)[ended])
            totals = (totals + rewards) * ~ended
        examples = assess(agent, *map(np.stack, zip(*rollout, strict=True)))
        loader = nn.DataLoader(examples, WORLDS * HORIZON // 4, shuffle=True, seed=number)
        for _ in range(PASSES):
            for batch in loader:
                agent, state = step(optimiser, agent, state, batch)
        bar.set_postfix(recent_return=np.mean(returns[-WORLDS:]))
    score = mean_return(agent, 100, keys[3], seed=options.seed + WORLDS)
    print(f"mean return {score:.1f} over 100 new episodes")

    figure, axes = plt.subplots(layout="constrained")
    axes.plot(returns, ".", markersize=3)
    axes.set(xlabel="training episode", ylabel="return")
    figure.savefig(options.plot)
    print(f"plotted in {options.plot}")


if __name__ == "__main__":
    main()
