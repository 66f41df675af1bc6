"""A live experiment."""

import copy
import functools
import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast, overload

import jax
import numpy as np

from symbandit._jax import keys
from symbandit._jax.backend import in_float64, refuse_if_forked
from symbandit._jax.keys import MAX_SEED
from symbandit.calculus.arrays import NUMPY
from symbandit.data.arrays import TallyArrays
from symbandit.data.names import Among, Arm
from symbandit.data.statistics import Statistics, to_tally
from symbandit.data.tally import MAX_REWARD, Tally
from symbandit.decision import safety
from symbandit.decision.bars import Bars
from symbandit.decision.course import Course
from symbandit.decision.evidence import Evidence
from symbandit.decision.verdict import Stopping, Verdict
from symbandit.errors import InputError, whole_number
from symbandit.inference.dispersion import estimate
from symbandit.inference.timeline import FEW
from symbandit.policies.catalogue import default_policy, resolve, warn_of_unused_prior
from symbandit.policies.policy import Choice, Policy, Reason, State
from symbandit.policies.shares import read_shares
from symbandit.policies.user_policy import PolicyLike
from symbandit.problem.between_steps import covering
from symbandit.problem.problem import Problem, checked
from symbandit.run import observations, storage
from symbandit.run.history import History
from symbandit.run.planner import Plan, Position, planner
from symbandit.run.review import Review
from symbandit.run.revising import carried, renumbered
from symbandit.run.status import Status
from symbandit.sets.engine import engine_of

MAX_BATCH = 1_000_000

Segment = Arm | None
F = TypeVar("F", bound=Callable[..., Any])


def _alone(method: F) -> F:
    """Make a method hold the agent's lock, so that one thread at a time uses the agent."""

    @functools.wraps(method)
    def call(self: "Agent", *args: Any, **kwargs: Any) -> Any:
        refuse_if_forked()
        with self._lock:
            return method(self, *args, **kwargs)

    return cast(F, call)


@dataclass
class _Look:
    """What has been worked out at one position, so that the next segment need not do it again."""

    position: Position
    bars: Bars | None = None
    evidence: Evidence | None = None
    renewed_state: State = None


class Agent:
    """Picks arms for a real experiment, and takes their rewards whenever they come.

    A chosen arm counts as pending until a reward of that arm is observed. Threads may share an
    agent; processes may not.

    Args:
        problem: The problem.
        policy: A policy or its short form. The default is "ids". Under a trial's rules it is
            "ts-robust", or "crm" if they have a `cohort` or a `max_step`.
        seed: Fixes all randomness.
        min_share: Arms mapped to the share of the rounds that is set aside for them, as for a
            control. The policy may choose them in the other rounds too.

    Attributes:
        problem: The problem, as last revised.
        policy: The policy, as an object.
        seed: The seed.

    Examples:
        >>> agent = sb.Agent(sb.load("three-arm"), "ts-c")
        >>> agent.observe(agent.choose(), 2.5)
        >>> agent
        Agent(ts-c, 3 arms, 1 rewards)
    """

    @in_float64
    def __init__(
        self,
        problem: Problem,
        policy: PolicyLike | None = None,
        seed: int = 0,
        *,
        min_share: Mapping[Any, float] | None = None,
    ) -> None:
        problem, seed = checked(problem), whole_number("seed", seed, 0, MAX_SEED)
        policy = default_policy(problem) if policy is None else resolve(policy)
        warn_of_unused_prior(problem, [policy])
        self._begin(problem, policy, seed, read_shares(min_share, problem.cells.finder))

    def _begin(
        self, problem: Problem, policy: Policy, seed: int, shares: tuple[float, ...]
    ) -> None:
        self.problem, self.policy, self.seed = problem, policy, seed
        self.engine = engine_of(problem)
        estimate(problem.noise, TallyArrays.empty(len(problem.names)), NUMPY)  # checks σ's prior
        self._history, self._review = History(problem), Review()
        if problem.rules:
            safety.at_the_start(problem)
        self._course = Course.empty(problem) if problem.rules else None
        self._planner = planner(self.engine, policy, shares, problem.cohort)
        self._position = Position(
            TallyArrays(*np.zeros((5, len(problem.names)))),
            policy.init(self.engine),
            jax.device_put(np.array([seed, 0])),
            None if policy.traceable else keys.generator(seed),
        )
        self._has_chosen, self._reasons = False, np.zeros(len(Reason))
        self._look = _Look(self._position)
        self._lock = threading.RLock()
        self._versions: dict[Path, bytes] = {}

    @property
    @_alone
    def tally(self) -> Tally:
        """What has been observed, and what is pending or younger than the window."""
        tally = self._position.tally
        if self.problem.window:
            tally = self._history.timeline(tally).total
        return to_tally(self.problem.names, tally)

    @property
    def reasons(self) -> dict[str, int]:
        """What made the pulls of the last `choose`, with a count for each.

        That is the "policy", a "min_share" or an open "cohort".
        """
        return {why.name.lower(): int(n) for why, n in zip(Reason, self._reasons, strict=True) if n}

    def _bars(self) -> Bars | None:
        """What a trial's rules say now. A stop that they reach is kept for good."""
        if self._course is None:
            return None
        if (look := self._current_look()).bars is None:
            self._course, look.bars = self._course.bars(self._position.tally)
        return look.bars

    def _allowed(self, among: Among, segment: Segment) -> np.ndarray:
        """The available arms that no rule bars. Refuses if there is none."""
        available, bars = self.problem.cells.available(among, segment), self._bars()
        return available if bars is None else bars.permitted(available)

    def _reviewed(self) -> tuple[Position, Review]:
        """The position to choose from. A trial's policy, like its rules, sees every result."""
        if self.problem.rules:
            return self._position, self._review
        return self._review.of(self._position, self._history)

    def _current_look(self) -> _Look:
        if self._look.position is not self._position:
            self._look = _Look(self._position)
        return self._look

    @_alone
    @in_float64
    def _evidence(self) -> Evidence:
        """All that the data say now. `status`, `verdict` and `report` are read from it."""
        look = self._current_look()
        if look.evidence is None:
            timeline = self._history.timeline(self._position.tally)
            look.evidence = Evidence(self.problem, timeline, self._bars(), self._history.notes)
        return look.evidence

    def _tried(self, plan: Callable[[Position], Plan]) -> Plan:
        """A plan that is not carried out. The caches that it renews serve the next such plan."""
        look = self._current_look()
        start, _ = self._reviewed()
        if look.renewed_state is not None:
            start = start._replace(state=look.renewed_state)
        tried = plan(start)
        look.renewed_state = tried.position.state if self.policy.is_built_in else None
        return tried

    def _open_cohort(self, allowed: np.ndarray) -> tuple[int, int]:
        """The allowed arm whose cohort is not full, and the places in it; else -1 and 0."""
        return (-1, 0) if self._course is None else self._course.open_cohort(allowed)

    def _plan(self, start: Position, allowed: np.ndarray, count: int) -> Plan:
        """Plan `count` pulls. Where a trial goes by cohort, one choice serves them all."""
        if not (self.problem.rules and self.problem.rules.goes_by_cohort):
            return self._planner.plan(start, allowed, count)
        arm, places = self._open_cohort(allowed)
        if count > (most := places or self.problem.cohort):
            cohort = "The open cohort" if places else "A cohort"
            raise InputError(
                f"{cohort} has room for {most:,}, not for {count:,}. The dose of the next cohort "
                f"depends on this one's results: ask for at most {most:,} now, and again once "
                "those are in."
            )
        plan = Plan([], np.zeros(len(Reason)), Choice(np.array(arm), int(Reason.COHORT)), start)
        plan = plan if places else self._planner.plan(start, allowed, 1)
        others, tally = count - len(plan.arms), plan.position.tally
        pending = tally.waiting + others * (np.arange(len(allowed)) == plan.last.arm)
        return Plan(
            [int(plan.last.arm)] * count,
            plan.reasons + others * (np.arange(len(Reason)) == Reason.COHORT),
            plan.last,
            plan.position._replace(tally=tally._replace(pending=pending)),
        )

    @_alone
    def may_choose(self, among: Among = None, *, segment: Segment = None) -> bool:
        """Whether the problem's rules, if it has any, allow one of the available arms.

        Args:
            among: The arms that are available; all by default.
            segment: The segment to choose for.

        Returns:
            False if `choose` would refuse.
        """
        available, bars = self.problem.cells.available(among, segment), self._bars()
        return bars is None or bool((available & bars.ruling.allowed).any())

    @overload
    def choose(self, n: None = None, among: Among = None, *, segment: Segment = None) -> str: ...

    @overload
    def choose(self, n: int, among: Among = None, *, segment: Segment = None) -> list[str]: ...

    @_alone
    @in_float64
    def choose(
        self, n: int | None = None, among: Among = None, *, segment: Segment = None
    ) -> str | list[str]:
        """The name of the arm to try next; with `n`, a list of so many.

        If the problem's rules allow no arm, as after "stop-unsafe", it raises `InputError`.

        Args:
            n: The size of a batch to plan. In a trial, it is at most what the cohort has room for.
            among: The arms that are available; all by default.
            segment: The segment to choose for, if the problem has segments.

        Returns:
            The arm's name, or a list of names. Each pull is pending until its reward is observed.
        """
        count = 1 if n is None else whole_number("n", n, 1, MAX_BATCH)
        cells = self.problem.cells
        arms = self._pull(self._allowed(among, segment), count).arms
        return cells.arm(arms[0]) if n is None else [*map(cells.arm, arms)]

    def _pull(self, allowed: np.ndarray, count: int) -> Plan:
        """Make so many choices among the allowed arms."""
        tally = self._position.tally
        start, review = self._reviewed()
        plan = self._plan(start, allowed, count)
        if not all(0 <= k < len(allowed) and allowed[k] for k in set(plan.arms)):
            raise InputError(f"{self.policy.name}.choose returned an arm that was not allowed.")
        position = plan.position
        if start.tally is not tally:
            pending = tally.waiting + np.bincount(plan.arms, minlength=len(allowed))
            position = position._replace(tally=tally._replace(pending=pending))
        self._review, self._reasons = review, plan.reasons
        self._record(position, plan.arms)
        return plan

    def _record(self, position: Position, arms: list[int]) -> None:
        """Go on from a position in which these arms have just been given."""
        self._position, self._has_chosen = position, True
        self._course = self._course and self._course.treated(arms)
        self._history.chose(position.tally, len(arms))

    @_alone
    def observe(
        self,
        arm: Any,
        reward: Any = observations.NO_REWARD,
        *,
        time: Any = None,
        segment: Any = None,
        id: Any = None,
        now: Any = None,
    ) -> None:
        """Take results, for any arms and in any order. If one is wrong, none is taken.

        Args:
            arm: An arm, or a list of them; or, with no `reward`, a Tally, a data frame or a log's
                path.
            reward: Its reward, or a list of them. With an `id`, None says that it is to come.
            time: When the arm was given. For a log, the name of that column.
            segment: The segment that it was given in. For a log, the name of that column.
            id: A name of the pull; a result that is sent again under it counts once. For a log,
                the name of that column.
            now: The present, to which a window counts ages; by default the latest time seen.
        """
        is_sound = (
            isinstance(reward, float | int)
            and abs(reward) < MAX_REWARD
            and not self.engine.family.impossible(1, reward)
        )
        is_bare = time is None and id is None and now is None and not self._history.has_blanks
        is_simple = not self.policy.learns and self._course is None
        cells = self.problem.cells
        is_listed = isinstance(arm, str) and (not cells.ranges or cells.finder.knows(arm))
        if is_sound and is_bare and is_simple and is_listed:
            self._take_reward(cells.index(arm, segment), reward)
            return
        roles = {"time": time, "segment": segment, "id": id}
        problem, rows = observations.statistics_of(self.problem, arm, reward, now, **roles)
        if problem is self.problem:
            self._take(rows)
            return
        widened = copy.deepcopy(self)  # a value between the steps has become a retired arm
        widened.revise(problem)
        widened._take(rows)
        vars(self).update(vars(widened), _lock=self._lock)

    def _take_reward(self, arm: int, reward: float) -> None:
        """Take in one reward with no time or id, which is far quicker than a row of a log."""
        before = self._position.tally
        self._position = self._planner.observed(self._position, arm, reward)
        self._history.add_single(arm, reward, before, self._position.tally)

    @in_float64
    def _take(self, whole: Statistics) -> None:
        news = self._history.news(whole)
        position = observations.after(self._planner, self._position, news.rows)
        # Once the agent has chosen, blank rows stand for its own choices, which it has counted.
        pending = (np.maximum if self._has_chosen else np.add)(
            position.tally.waiting, news.rows.by_cell.waiting
        )
        self._history.add(whole, news, self._position.tally)
        is_by_arm = whole.labels is None and not whole.has_times
        tally = self._history.settle(position.tally._replace(pending=pending), is_by_arm)
        if self._course is not None:
            newly_treated = np.asarray(tally.pulls - self._position.tally.pulls)
            self._course = self._course.observed(news.rows, newly_treated)
        self._position = position._replace(tally=tally)
        self._bars()  # so that a stop is kept, whether or not anyone asks
        if news.rows.counts.sum() > FEW or self.problem.window:
            self._review = self._review._replace(is_due=True)

    @_alone
    def cancel(self, arm: Arm | None = None, n: int = 1, *, segment: Segment = None) -> None:
        """Forget pending pulls whose rewards will never come.

        Args:
            arm: Their arm. Without one, every pending pull is forgotten.
            n: How many of that arm's pulls to forget.
            segment: Their segment.
        """
        tally, cells = self._position.tally, self.problem.cells
        pending = np.array(tally.waiting)
        if arm is not None:
            pending[cells.index(arm, segment)] -= whole_number("n", n)
        elif n != 1:
            raise InputError("n counts the pulls of one arm. Name that arm, or leave n out.")
        else:
            start = 0 if segment is None else cells.start(segment)
            pending[start : None if segment is None else start + len(cells.arms)] = 0
        tally = self._history.settle(tally._replace(pending=np.maximum(pending, 0)), True)
        if self._course is not None:
            self._course = self._course.cancelled(
                np.asarray(self._position.tally.pulls - tally.pulls)
            )
        self._position = self._position._replace(tally=tally)

    @_alone
    @in_float64
    def probabilities(self, among: Among = None, *, segment: Segment = None) -> dict[str, float]:
        """Each arm's chance of being the next choice: its propensity, to log for `replay`.

        It is exact for "ids". For other policies it comes from some thousands of trial choices.

        Args:
            among: The arms that are available; all by default.
            segment: The segment of that choice.

        Returns:
            The chances by arm.
        """
        cells = self.problem.cells
        available, start = self._allowed(among, segment), cells.start(segment)
        filling, _ = self._open_cohort(available)
        if filling >= 0:
            return {arm: float(arm == cells.arm(filling)) for arm in cells.arms}
        in_segment = slice(start, start + len(cells.arms))
        shares = np.array(self._planner.step.shares) * available[in_segment]
        of_policy = self._chances(available)[in_segment]
        chances = np.minimum(shares + max(1 - shares.sum(), 0) * of_policy, 1)
        return dict(zip(cells.arms, chances.tolist(), strict=True))

    def _chances(self, allowed: np.ndarray) -> np.ndarray:
        """Each cell's chance in the policy's next choice, as it states it or as trials show it."""
        if self.policy.is_built_in and self.policy.shares(self._position.state) is not None:
            peeked = self._tried(lambda start: self._planner.peek(start, allowed))
            return np.asarray(self.policy.shares(peeked.position.state))
        trials = 10_240 if self.policy.traceable else 2_000
        arms = self._tried(lambda start: self._planner.plan(start, allowed, trials, True)).arms
        return np.bincount(arms, minlength=len(allowed)) / trials

    @_alone
    @in_float64
    def status(self, among: Among = None, *, segment: Segment = None) -> Status:
        """Where the experiment stands: which arms can still be best, why, and what is next.

        Args:
            among: The arms that are available; all by default.
            segment: The segment to report on.

        Returns:
            A `Status`, which prints as a table.
        """
        available, evidence = self.problem.cells.available(among, segment), self._evidence()
        allowed, choice = evidence.allowed(available), None
        filling, _ = self._open_cohort(allowed)
        if filling >= 0:
            choice = Choice(np.array(filling), int(Reason.COHORT))
        elif allowed.any():
            choice = self._tried(lambda start: self._planner.peek(start, allowed)).last
        return Status(evidence, self.policy, available, choice)

    def verdict(
        self,
        delta: float = 0.05,
        margin: float = 0,
        among: Among = None,
        *,
        segment: Segment = None,
    ) -> Verdict:
        """Whether you may stop. It is wrong at most `delta` of the time, however often you ask.

        Args:
            delta: The error rate.
            margin: Any arm within this of the best is a right answer.
            among: The arms to name the best of; all by default.
            segment: The segment to name it for. Each one's verdict has its own `delta`.

        Returns:
            A `Verdict`, with the `answer`, the `arm` and a sentence.
        """
        evidence = self._evidence()  # the search needs no lock, so other threads can go on choosing
        available = evidence.problem.cells.available(among, segment)
        return evidence.verdict(Stopping(delta, margin), available)

    @_alone
    @in_float64
    def revise(self, problem: Problem) -> None:
        """Go on with a changed problem, and keep all the data.

        A trial that has stopped stays so, unless it gets another first arm.

        Args:
            problem: It may have other formulas, priors or retired arms, and new arms or segments.
        """
        old, tally = self.problem, self._position.tally
        pulled = map(old.cells.arm, np.flatnonzero(tally.pulls).tolist())
        problem = covering(checked(problem), pulled, beyond=True)
        numbers, is_same = renumbered(old, problem, tally), old.names == problem.names
        if self.policy.learns and not is_same:
            raise InputError(
                f"{self.policy.name} has learned about the old arms. "
                "Let a new Agent observe the log."
            )
        shares = zip(old.cells.arms, self._planner.step.shares, strict=True)
        new = Agent(problem, self.policy, self.seed, min_share={k: x for k, x in shares if x})
        columns = np.zeros((5, len(problem.names)))
        has_data = numbers >= 0
        columns[:, numbers[has_data]] = tally.columns[:, has_data]
        state = carried(self.policy, self._position.state, new._position.state, is_same)
        self._position = self._position._replace(tally=TallyArrays(*columns), state=state)
        if problem.rules is None:
            self._course = None
        elif problem != old:
            course = self._course or self._history.course(tally, np.zeros(len(numbers)))
            patients = course.patients
            stops = self._course.stops_in(problem) if self._course else {}
            self._course = Course(
                problem, replace(patients, names=problem.names, arms=numbers[patients.arms]), stops
            )
        self.problem, self.engine, self._planner = problem, new.engine, new._planner
        self._history, self._review = self._history.revised(problem, numbers), Review(is_due=True)

    @_alone
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent as JSON. A crash leaves the old file or the new one, whole.

        A file that has changed since this agent loaded or saved it is not overwritten.

        Args:
            path: The file.
        """
        tally, state, _, generator, _ = self._position
        saved = storage.Saved(
            self.problem,
            self.policy,
            self.seed,
            tally,
            self._planner.step.shares,
            self._has_chosen,
            None if generator is None else generator.bit_generator.state,
            state,
            self._history,
            self._review,
            self._course,
        )
        place = Path(path).resolve()
        self._versions[place] = storage.write(path, saved, self._versions.get(place))

    @classmethod
    @in_float64
    def load(
        cls, path: str | os.PathLike[str], *, policy: PolicyLike | None = None, prior: Any = None
    ) -> "Agent":
        """A saved agent, which continues exactly as the unsaved one would.

        A `policy` or `prior` that was an object of your own must be given again.

        Args:
            path: A file that `save` wrote.
            policy: Your own policy object, if the agent has one.
            prior: Your own prior object, or a mapping of them by parameter or "sigma".

        Returns:
            The agent.
        """
        saved, version = storage.read(path, policy, prior)
        shares = dict(zip(saved.problem.cells.arms, saved.shares, strict=True))
        agent = cls(saved.problem, saved.policy, saved.seed, min_share=shares)
        agent._history, agent._review = saved.history, saved.review
        agent._versions[Path(path).resolve()] = version
        agent._position = agent._position._replace(tally=saved.tally, state=saved.state)
        agent._course = saved.course
        agent._has_chosen = saved.has_chosen
        if agent._position.generator is not None:
            unchecked: Any = saved.generator  # JSON, which NumPy checks
            agent._position.generator.bit_generator.state = unchecked
        return agent

    @_alone
    def __deepcopy__(self, _: object) -> "Agent":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _lock=threading.RLock())
        twin._position, twin._versions = self._planner.copied(self._position), dict(self._versions)
        twin._history = self._history.copied()
        return twin

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "An agent cannot be pickled: a copy in another process would repeat its choices and "
            "keep its rewards to itself. Use save(path) and Agent.load(path) to store or move it."
        )

    def __repr__(self) -> str:
        return (
            f"Agent({self.policy.name}, {len(self.problem.names)} arms, {self.tally.t:,} rewards)"
        )
