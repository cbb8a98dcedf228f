"""Binding data to BUGS text, where only the way that a name is used says what it is."""

import numpy as np

from bayesrun.errors import DataError
from bayesrun.inputs.axes import name_axes
from bayesrun.inputs.binding import Binding
from bayesrun.inputs.dataset import Dataset
from bayesrun.inputs.entry import Labels
from bayesrun.inputs.labels import aligned, joint_levels, labels_along, listed
from bayesrun.inputs.sizes import Answer, Sizes, describe_length, length_along
from bayesrun.inputs.spelling import resembles, spellings_of
from bayesrun.inputs.survey import Groups, Slot, Survey, first_uses, random_variables
from bayesrun.spec.statements import Spec, names_read


class BugsBinder:
    def __init__(self, spec: Spec, binding: Binding) -> None:
        self.spec, self.bound = spec, binding
        self.places = first_uses(spec)
        self.defined = {s.target.name for s in (*spec.data_block, *spec.definitions)}
        self.fitted = binding.like or Dataset({})
        self.labels: dict[Slot, Labels] = {}
        self.unreadable: set[str] = set()
        self._take_entries()
        ranks = {name: value.ndim for name, value in self.fitted.values.items() if value.size > 1}
        ranks |= {n: len(e.shape) for n, e in binding.entries.items() if e.cells.array.size > 1}
        self.survey = Survey(spec, ranks)
        reaches = (reach for reaches in self.survey.reaches.values() for reach in reaches)
        self.size_names = {reach.size for reach in reaches} - {""}

    def bind(self, need_outcomes: bool) -> Dataset:
        self._read_values()
        sizes = self._infer_sizes()
        if self.bound.like:
            self._carry_over(sizes)
        self._report_unknown_names()
        if need_outcomes:
            self._report_misspelt_outcomes(sizes)
        return self.bound.dataset(name_axes(sizes, self.labels))

    def _take_entries(self) -> None:
        data = self.bound.data
        for name, place in self.places.items():
            headers = [name] if name in data else spellings_of(name, data)
            with self.bound.at(place):
                if headers:
                    self.unreadable.add(name)
                    if len(headers) > 1:
                        raise DataError(f"{name} could mean {' or '.join(headers)}.\nRename one.")
                    data[headers[0]].cells  # noqa: B018 (reading it may fail)
                    self.bound.entries[name] = data[headers[0]]
                    self.unreadable.remove(name)

    def _read_values(self) -> None:
        bound = self.bound
        for name, entry in bound.entries.items():
            for axis in range(len(entry.shape)):
                if labels := entry.axis_labels(axis):
                    self.labels[Slot(name, axis)] = labels
        for columns in self._codings():
            with bound.at(self.places[columns[0]]):
                self._code(columns)
        for name, entry in bound.entries.items():
            with bound.at(self.places[name]):
                coded = name in bound.levels
                bound.values[name] = entry.codes(bound.levels[name]) if coded else entry.numbers()
            if name not in bound.values:  # its shape still settles sizes, so no false fault follows
                bound.values[name] = np.full(entry.shape, np.nan)
        self._align()

    def _is_coded(self, name: str) -> bool:
        if name in self.fitted.values:
            return name in self.fitted.levels
        entry = self.bound.entries.get(name)
        return entry is not None and name not in self.survey.as_number and entry.holds_labels

    def _codings(self) -> list[list[str]]:
        """The text columns that index an axis, in groups that must share their codes."""
        survey, entries, groups = self.survey, self.bound.entries, Groups()
        coded = [(i.name, node) for i, node in survey.ids.items() if self._is_coded(i.name)]
        levels = {
            name: set(entries[name].levels() if name in entries else self.fitted.levels[name])
            for name, _ in coded
        }
        for at, (name, node) in enumerate(coded):
            for other, other_node in coded[:at]:
                # One loop may set the priors of unrelated factors, so it alone proves nothing.
                together = survey.shared.of(node) is survey.shared.of(other_node)
                same_axis = survey.equal.of(node) is survey.equal.of(other_node)
                if same_axis or (together and levels[name] & levels[other]):
                    groups.join(other, name)
        return [list(map(str, groups.of(name))) for name in levels if groups.of(name)[0] == name]

    def _code(self, columns: list[str]) -> None:
        bound = self.bound
        given = [bound.entries[name] for name in columns if name in bound.entries]
        fitted = next(filter(None, map(self.fitted.levels.get, columns)), ())
        levels = joint_levels(given, fitted)
        arrays = self._arrays_along(columns)
        for slot in arrays:
            entry = bound.entries[slot.variable]
            if own := labels_along(entry, slot.axis, levels, bound.data):
                self.labels[slot] = own
        if own := next(filter(None, map(self.labels.get, arrays)), None):
            levels = joint_levels(given, (*fitted, *own))
        bound.levels |= dict.fromkeys(columns, levels)
        for slot in arrays:
            self._check_order(slot, columns[0], levels)

    def _arrays_along(self, columns: list[str]) -> list[Slot]:
        """The axes of data arrays that run over the levels of these columns."""
        survey = self.survey
        nodes = [node for id_, node in survey.ids.items() if id_.name in columns]
        rivals = [
            n for i, n in survey.ids.items() if i.name not in columns and self._is_coded(i.name)
        ]
        slots: list[Slot] = []
        for node in nodes:
            contested = any(rival in survey.shared.of(node) for rival in rivals)
            group = (survey.equal if contested else survey.shared).of(node)
            slots += [slot for slot in group if isinstance(slot, Slot)]
        entries = self.bound.entries
        return [
            s
            for s in dict.fromkeys(slots)
            if s.variable in entries and 0 <= s.axis < len(entries[s.variable].shape)
        ]

    def _check_order(self, slot: Slot, column: str, levels: Labels) -> None:
        name, shape = slot.variable, self.bound.entries[slot.variable].shape
        if slot in self.labels:
            aligned(name, np.empty(shape[slot.axis]), 0, self.labels[slot], levels, column)
        elif shape[slot.axis] == len(levels):
            self.bound.notes.append(f"{name} is read in the order of {column}: {listed(levels)}.")
        else:
            raise DataError(
                f"{column} has {len(levels)} levels ({listed(levels)}), but "
                f"{describe_length(name, shape, slot.axis)}.\n"
                f"Give {name} one value for each level, in that order, or as a labelled Series."
            )

    def _align(self) -> None:
        """Puts arrays that have the same labels along one axis in the same order."""
        bound, shared = self.bound, self.survey.shared
        orders = [
            (node, bound.levels[id_.name], id_.name)
            for id_, node in self.survey.ids.items()
            if id_.name in bound.levels
        ]
        fitted = {
            Slot(name, at): axis.labels
            for name, axes in self.fitted.axes.items()
            for at, axis in enumerate(axes)
            if axis.labels and name in self.fitted.values
        }
        orders += [
            (slot, own, slot.variable) for slot, own in (*fitted.items(), *self.labels.items())
        ]
        for slot, own in self.labels.items():
            order, of = next(
                (order, of)
                for node, order, of in orders
                if shared.of(node) is shared.of(slot) and set(order) == set(own)
            )
            if order != own:
                name = slot.variable
                bound.values[name] = aligned(name, bound.values[name], slot.axis, own, order, of)
                bound.notes.append(f"{name} was put in the order of the labels of {of}.")
                self.labels[slot] = order
        self.labels |= {s: own for s, own in fitted.items() if s.variable not in bound.entries}

    def _infer_sizes(self) -> Sizes:
        bound = self.bound
        sizes = Sizes(self.survey, bound.values, bound.levels)
        absent = self.size_names - self.defined - set(bound.values) - self.unreadable
        pending = [name for name in self.places if name in absent]
        while pending:
            exact = ((name, found) for name in pending if (found := sizes.exact(name)))
            least = ((name, [found]) for name in pending if (found := self._least(sizes, name)))
            name, answers = next(exact, None) or next(least, ("", []))
            if not answers:
                break
            pending.remove(name)
            self._settle(sizes, name, answers)
        return sizes

    def _least(self, sizes: Sizes, name: str) -> Answer | None:
        answer = sizes.least(name)
        if answer and name in self.fitted.values:
            fitted = int(self.fitted.values[name].item())
            return answer if answer.value > fitted else Answer(fitted, "that is its fitted value")
        return answer

    def _settle(self, sizes: Sizes, name: str, answers: list[Answer]) -> None:
        bound, first = self.bound, answers[0]
        if len(answers) > 1:
            reasons = ", but ".join(answer.reason for answer in answers)
            problem = f"{name} is not given, and the data disagree about it: {reasons}."
            cure = f"Make the lengths agree, or give {name} in the data."
            bound.faults.append(self.places[name].explain(problem, cure))
        sizes.known[name] = first.value
        bound.values[name] = np.array(float(first.value))
        bound.inferred.append(name)
        bound.notes.append(f"{name} = {first.value} was inferred, because {first.reason}.")

    def _carry_over(self, sizes: Sizes) -> None:
        """Takes from the fit what is not given again, except outcomes of another length."""
        bound, fitted = self.bound, self.fitted
        resized = [
            n
            for n in self.size_names & set(fitted.values) & set(bound.values)
            if not np.array_equal(bound.values[n], fitted.values[n])
        ]
        carried = [name for name in fitted.values if name not in bound.values]
        bound.values |= {name: fitted.values[name] for name in carried}
        bound.inferred += [name for name in carried if name in fitted.inferred]
        sizes.known |= {
            n: int(fitted.values[n].item())
            for n in carried
            if n in self.size_names and fitted.values[n].size == 1
        }
        stale = {
            node.variable: (node, size)
            for size in resized
            for spanned, offset in sizes.spanned(size)
            for node in self.survey.equal.of(spanned)
            if isinstance(node, Slot)
            and node.variable in carried
            and node.axis >= 0
            and length_along(fitted.values[node.variable], node.axis)
            != sizes.known.get(size, 0) + offset
        }
        for name, (slot, size) in stale.items():
            if name in random_variables(self.spec):
                del bound.values[name]
                self.labels.pop(slot, None)
                continue
            length = describe_length(name, fitted.values[name].shape, slot.axis)
            problem = (
                f"The new data make {size} = {sizes.known.get(size)}, but the fitted {length}."
            )
            bound.faults.append(self.places[name].explain(problem, f"Give {name} in the new data."))

    def _report_unknown_names(self) -> None:
        known = self.defined | set(self.bound.values) | self.unreadable
        unknown = [name for name in self.places if name not in known]
        for name in unknown:
            problem = f"{name} is not in the data, and the model does not define it."
            cure = f"Give {name} in the data, or define it with ~ or <-."
            if name in self.size_names and not self.survey.ranks.get(name):
                problem = f"{name} is not in the data, and the data do not settle its value."
                cure = f"Give it, as in {{'{name}': 10}} or --set {name}=10."
            hint = self.bound.near_miss(name)
            if twin := next(
                (other for other in self.places if other in known and resembles(name, other)), None
            ):
                hint = f"Did you mean {twin}?"
            self.bound.faults.append(self.places[name].explain(problem, f"{cure} {hint}"))

    def _report_misspelt_outcomes(self, sizes: Sizes) -> None:
        made = {statement.target.name for statement in self.spec.data_block}
        read = {n for s in self.spec.statements for n in names_read(s)}
        for node, place in random_variables(self.spec).items():
            if node in self.bound.values or node in made or node in self.unreadable:
                continue
            for name in self.bound.unused:
                if resembles(name, node) and (node not in read or self._fits(name, node, sizes)):
                    problem = f"{node} has no data, but the data have an unused {name}."
                    cure = f"If they are the same thing, spell them alike. If not, drop or rename {name}."
                    self.bound.faults.append(place.explain(problem, cure))

    def _fits(self, name: str, node: str, sizes: Sizes) -> bool:
        """Whether an entry has a node's shape. A column `A` is not meant for an intercept `a`."""
        try:
            shape = self.bound.data[name].shape
        except DataError:
            return False
        extents = [sizes.extent(Slot(node, axis)) for axis in range(self.survey.ranks[node])]
        return len(shape) == len(extents) and all(
            extent in (None, length) for extent, length in zip(extents, shape, strict=True)
        )
