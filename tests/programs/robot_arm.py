"""Inverse-kinematics cost of a five-joint arm described by Denavit-Hartenberg parameters."""

import math

import numpy as np

DH = [
    (0.3, 0.0, math.pi / 2),
    (0.0, 0.5, 0.0),
    (0.0, 0.4, math.pi / 2),
    (0.2, 0.0, -1.2),
    (0.1, 0.1, 0.0),
]
goal = np.array([0.5, 0.3, 0.6])
goal_axis = np.array([0.0, 0.6, 0.8])


def link(theta, d, a, alpha):
    c, s = math.cos(theta), math.sin(theta)
    ca, sa = math.cos(alpha), math.sin(alpha)
    T = np.eye(4)
    T[:3, :3] = np.array([[c, -s * ca, s * sa], [s, c * ca, -c * sa], [0, sa, ca]])
    T[:3, 3] = [a * c, a * s, d]
    return T


def objective(x):
    pose = np.eye(4)
    for theta, params in zip(x, DH):
        pose = pose.dot(link(theta, *params))
    axis = pose[:3, 2]
    tilt = np.arctan2(np.linalg.norm(np.cross(axis, goal_axis)), axis @ goal_axis)
    limits = np.sum(np.clip(np.abs(x) - 1.0, 0.0, None) ** 2)
    return np.linalg.norm(pose[:3, 3] - goal) ** 2 + 0.1 * tilt**2 + limits


x0 = np.array([0.3, 0.7, -1.2, 0.4, 0.2])
STATIC = True
