"""Reads a table as text or as numbers, whichever the model takes."""

from typing import Any

from attrs import evolve, frozen

from lpcore import Dataset, ReadRequest
from lpcore_tasks import specs
from lpcore_tasks.generation.tables import read_prompt_table
from lpcore_tasks.options import TableOptions
from lpcore_tasks.sniffing import is_columnar, takes_text
from lpcore_tasks.tables.features import read_features
from lpcore_tasks.tables.numbers import is_numeric
from lpcore_tasks.tables.objects import is_frame
from lpcore_tasks.tables.parsing import read_table, require_pyarrow
from lpcore_tasks.tables.table import SURE_LABEL_NAMES, Table
from lpcore_tasks.text.sentences import read_sentences


@frozen
class TableReader:
    options: TableOptions

    def read(self, source: Any, request: ReadRequest) -> Dataset:
        if specs.generates(request):
            return read_prompt_table(source, request, self.options)
        if is_columnar(source):
            require_pyarrow()
            from lpcore_tasks.tables import tensors

            if columns := tensors.input_columns(source, request, self.options):
                return tensors.read_tensors(source, columns, request, self.options)
        inputs = [spec.name for spec in request.inputs]
        is_text = self.options.tokenizer or self.options.text_columns or takes_text(request)
        table = read_table(source, self.options, [*self.options.text_columns, *inputs], spread=not is_text)
        if is_frame(source) and _is_matrix(table, request, self.options):
            whole = {inputs[0]: f"1-{len(table.columns)}"}
            options = evolve(self.options, inputs=whole, label_column="none")
            return read_features(evolve(table, names=None), request, options)
        return (read_sentences if is_text else read_features)(table, request, self.options)


def _is_matrix(table: Table, request: ReadRequest, options: TableOptions) -> bool:
    """Whether a data frame of numbers is the model's one input as it stands, whatever its columns are called."""
    is_chosen = options.label_column or options.inputs or options.text_columns
    if is_chosen or len(request.inputs) != 1 or table.named(SURE_LABEL_NAMES):
        return False
    [spec] = request.inputs
    fits = len(spec.shape or ()) == 2 and specs.fixed(spec, 1) == len(table.columns)
    return fits and spec.dtype != "str" and all(map(is_numeric, table.columns))
