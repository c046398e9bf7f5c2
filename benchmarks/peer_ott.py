"""OTT-JAX's low-rank transport, compiled. It reads a problem, and writes the factors and the times."""

import json
import sys
import time
from typing import Any

import jax
import numpy as np
from ott.geometry.pointcloud import PointCloud
from ott.problems.linear.linear_problem import LinearProblem
from ott.problems.quadratic.quadratic_problem import QuadraticProblem
from ott.solvers.linear.sinkhorn_lr import LRSinkhorn
from ott.solvers.quadratic.gromov_wasserstein_lr import LRGromovWasserstein


def main() -> None:
    file, options = sys.argv[1], json.loads(sys.argv[2])
    given = np.load(file)
    jax.config.update("jax_enable_x64", given["x"].dtype == np.float64)
    alpha, steps, tau = options["alpha"], options["steps"], 1 / (1 + 1 / options["penalty"])
    settings = {"rank": len(given["g"]), "min_iterations": steps, "max_iterations": steps, "inner_iterations": 10}
    settings |= {"lse_mode": options["log_domain"], "kwargs_dys": {"tolerance": options["inner_tolerance"]}}

    def solve(x: Any, y: Any, *start: Any) -> Any:
        between = PointCloud(x, y).to_LRCGeometry()
        if alpha == 1:
            found = LRSinkhorn(**settings)(LinearProblem(between, tau_a=tau, tau_b=tau), init=start)
        else:
            within = PointCloud(x).to_LRCGeometry(), PointCloud(y).to_LRCGeometry()
            fused = {"geom_xy": between, "fused_penalty": alpha / (1 - alpha)} if alpha > 0 else {}
            found = LRGromovWasserstein(**settings)(
                QuadraticProblem(*within, tau_a=tau, tau_b=tau, **fused), init=start
            )
        return found.q, found.r, found.g

    arguments = [jax.numpy.asarray(given[name]) for name in "xyqrg"]
    compiled = jax.jit(solve).lower(*arguments).compile()
    times = []
    for _ in range(options["rounds"]):
        start = time.perf_counter()
        q, r, g = jax.block_until_ready(compiled(*arguments))
        times.append(time.perf_counter() - start)
    np.savez(file, q=q, r=r, g=g, seconds=times)


if __name__ == "__main__":
    main()
