package dev.sluice.traces;

import java.io.IOException;
import java.io.Reader;

/** The text under the CSV parser, which by itself would gather a row of any length. */
final class RowReader extends Reader {
  static final int MAX_ROW_CHARS = 1 << 16;

  /** What the buffers above may take past the end of a row. */
  private static final int READ_AHEAD_CHARS = 1 << 14;

  /** More than {@link #MAX_ROW_CHARS} have been read for one row. */
  static final class RowTooLongException extends IOException {
    private static final long serialVersionUID = 1;
  }

  private final Reader text;
  private int rowChars;

  RowReader(Reader text) {
    this.text = text;
  }

  void startRow() {
    rowChars = 0;
  }

  @Override
  public int read(char[] into, int offset, int length) throws IOException {
    if (rowChars > MAX_ROW_CHARS + READ_AHEAD_CHARS) {
      throw new RowTooLongException();
    }
    int count = text.read(into, offset, length);
    for (int i = offset; i < offset + count; i++, rowChars++) {
      // A stray byte order mark and a no-break space are padding, like a plain space.
      if (into[i] == '\uFEFF' || Character.isSpaceChar(into[i])) {
        into[i] = ' ';
      }
    }
    return count;
  }

  @Override
  public void close() throws IOException {
    text.close();
  }
}
