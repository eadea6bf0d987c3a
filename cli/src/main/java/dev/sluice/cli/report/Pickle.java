package dev.sluice.cli.report;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.OutputStream;
import org.eclipse.collections.api.map.primitive.MutableObjectIntMap;
import org.eclipse.collections.impl.map.mutable.primitive.ObjectIntHashMap;

/**
 * Streams dictionaries, lists, texts and whole numbers as a Python pickle of protocol 2. It keeps
 * to the opcodes that the unpickler in PyTorch's viewer knows, and none of them runs code.
 */
final class Pickle {
  private static final int PROTO = 0x80;
  private static final int STOP = '.';
  private static final int MARK = '(';
  private static final int EMPTY_DICT = '}';
  private static final int SETITEMS = 'u';
  private static final int EMPTY_LIST = ']';
  private static final int APPEND = 'a';
  private static final int BINUNICODE = 'X';
  private static final int LONG1 = 0x8a;
  private static final int BINGET = 'h';
  private static final int LONG_BINGET = 'j';
  private static final int LONG_BINPUT = 'r';

  private final OutputStream out;
  private final MutableObjectIntMap<String> memo = new ObjectIntHashMap<>();

  Pickle(OutputStream out) throws IOException {
    this.out = out;
    out.write(PROTO);
    out.write(2);
  }

  /** Starts a dictionary, whose keys and values follow by turns. */
  void startDict() throws IOException {
    out.write(EMPTY_DICT);
    out.write(MARK);
  }

  void endDict() throws IOException {
    out.write(SETITEMS);
  }

  /** Starts a list, which needs no end. Each item is followed by {@link #append}. */
  void startList() throws IOException {
    out.write(EMPTY_LIST);
  }

  void startList(String key) throws IOException {
    text(key);
    startList();
  }

  void append() throws IOException {
    out.write(APPEND);
  }

  void field(String key, String value) throws IOException {
    text(key);
    text(value);
  }

  void field(String key, long value) throws IOException {
    text(key);
    int bytes = (Long.SIZE - Long.numberOfLeadingZeros(value)) / 8 + 1; // With a bit for the sign.
    out.write(LONG1);
    out.write(bytes);
    littleEndian(value, bytes);
  }

  void end() throws IOException {
    out.write(STOP);
  }

  private void text(String text) throws IOException {
    int next = memo.size();
    int known = memo.getIfAbsentPut(text, next);
    if (known != next) {
      out.write(known < 256 ? BINGET : LONG_BINGET);
      littleEndian(known, known < 256 ? 1 : 4);
      return;
    }
    byte[] bytes = text.getBytes(UTF_8);
    out.write(BINUNICODE);
    littleEndian(bytes.length, 4);
    out.write(bytes);
    out.write(LONG_BINPUT);
    littleEndian(next, 4);
  }

  private void littleEndian(long value, int bytes) throws IOException {
    for (int i = 0; i < bytes; i++) {
      out.write((int) (value >> (8 * i)));
    }
  }
}
