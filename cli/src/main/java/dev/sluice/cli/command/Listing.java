package dev.sluice.cli.command;

import com.fasterxml.jackson.core.JsonGenerator;
import dev.sluice.cli.terminal.Table;
import dev.sluice.cli.terminal.Terminal;
import dev.sluice.internal.Sizes;
import dev.sluice.weights.TensorInfo;
import java.io.IOException;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.IntFunction;

/** Tensors as a table or as JSON, with any further columns that a command has for them. */
final class Listing {
  private record Column(String field, String heading, IntFunction<String> valueAt) {}

  private final List<? extends TensorInfo> tensors;
  private final List<Column> columns = new ArrayList<>();

  Listing(List<? extends TensorInfo> tensors) {
    this.tensors = tensors;
  }

  void addColumn(String field, String heading, IntFunction<String> valueAt) {
    columns.add(new Column(field, heading, valueAt));
  }

  void writeJson(JsonGenerator out) throws IOException {
    out.writeArrayFieldStart("tensors");
    for (int i = 0; i < tensors.size(); i++) {
      TensorInfo tensor = tensors.get(i);
      long[] shape = tensor.shape();
      out.writeStartObject();
      out.writeStringField("name", tensor.name());
      out.writeStringField("dtype", tensor.dtype().name());
      out.writeFieldName("shape");
      out.writeArray(shape, 0, shape.length);
      if (tensor.whyUnreadable().isPresent()) {
        out.writeNullField("bytes");
        out.writeStringField("unreadable", tensor.whyUnreadable().get());
      } else {
        out.writeNumberField("bytes", tensor.bytes());
      }
      if (tensor.byteOrder() == ByteOrder.BIG_ENDIAN) {
        out.writeStringField("byte_order", "big"); // Spelled to go with NumPy's fortran_order.
      }
      if (tensor.isFortranOrder()) {
        out.writeBooleanField("fortran_order", true);
      }
      for (Column column : columns) {
        out.writeStringField(column.field(), column.valueAt().apply(i));
      }
      out.writeEndObject();
    }
    out.writeEndArray();
  }

  void print(Terminal terminal) {
    List<String> headings = new ArrayList<>(List.of("TENSOR", "DTYPE", "SHAPE", ">SIZE"));
    columns.forEach(column -> headings.add(column.heading()));
    Table table = new Table(headings);
    for (int i = 0; i < tensors.size(); i++) {
      TensorInfo tensor = tensors.get(i);
      List<String> row = new ArrayList<>();
      row.add(tensor.name());
      row.add(tensor.dtype() + (tensor.byteOrder() == ByteOrder.BIG_ENDIAN ? " big-endian" : ""));
      row.add(Arrays.toString(tensor.shape()) + (tensor.isFortranOrder() ? " Fortran order" : ""));
      row.add(tensor.whyUnreadable().isPresent() ? "unreadable" : Sizes.format(tensor.bytes()));
      for (Column column : columns) {
        row.add(column.valueAt().apply(i));
      }
      table.add(row);
    }
    table.print(terminal);
  }
}
