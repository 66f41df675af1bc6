"""A simulated trial's patients, for the drivers that judge it outside compiled code."""

import numpy as np

from symbandit.data.arrays import TallyArrays
from symbandit.data.records import Records
from symbandit.decision.course import Course
from symbandit.decision.safety import Trial
from symbandit.problem.problem import Problem


class Ward:
    """Keeps one run's course as an agent does. Results come in the order of the treatments."""

    def __init__(self, problem: Problem) -> None:
        self._names, self._course = problem.names, Course.empty(problem)
        self._results = TallyArrays(*np.zeros((4, len(problem.names))))

    def treat(self, arm: int, count: int) -> None:
        """Give so many patients the arm."""
        self._course = self._course.treated([arm] * count)

    def report(self, arm: int, count: float, total: float, squares: float) -> None:
        """Take in the results of so many of the arm's oldest pending patients."""
        row = np.array([[count], [total], [squares], [count - 1]], float)
        records = Records(self._names, np.array([arm]), *row)
        self._course = self._course.observed(records, np.zeros(len(self._names)))
        self._results = self._results.merged(records.arrays)

    def standing(self, is_final: bool = True) -> Trial:
        """Where the trial stands. Unless that `is_final`, a stop amid a cohort is not kept."""
        course, trial = self._course.standing(self._results)
        self._course = course if is_final else self._course
        return trial
