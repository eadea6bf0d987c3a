package dev.sluice.weights;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.Charset;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;

/**
 * Reads the central directory of a .npz file, ZIP64 included. {@code ZipFile} does not say where a
 * member lies, which a stored one needs to go straight to a device.
 */
final class NpzDirectory {
  private static final String END = "PK\5\6";
  private static final int END_BYTES = 22;
  private static final int LOCATOR_64 = 0x07064b50;
  private static final int LOCATOR_64_BYTES = 20;
  private static final int END_64 = 0x06064b50;
  private static final int ENTRY = 0x02014b50;
  private static final int LOCAL_ENTRY = 0x04034b50;
  private static final int EXTRA_64 = 1;
  private static final long IN_EXTRA_64 = 0xFFFFFFFFL;
  private static final int ENCRYPTED = 1;
  private static final int STORED = 0;
  private static final int DEFLATED = 8;

  /** At best, deflate spends two bits on 258 bytes. */
  private static final int MOST_INFLATION = 1032;

  private final ModelFile file;
  private final List<ZipMember> members = new ArrayList<>();
  private final List<StoredTensor> unreadable = new ArrayList<>();
  private boolean isKeras;

  private NpzDirectory(ModelFile file) {
    this.file = file;
  }

  /** Returns the arrays in file order. Members of other kinds are left out. */
  static List<StoredTensor> read(ModelFile file) throws IOException {
    NpzDirectory directory = new NpzDirectory(file);
    directory.readEnd();
    directory.members.sort(Comparator.comparingLong(ZipMember::offset));
    List<StoredTensor> tensors = new ArrayList<>();
    ZipMember previous = null;
    long typeCharacters = 0;
    for (ZipMember member : directory.members) {
      if (previous != null && member.offset() < previous.offset() + previous.storedBytes()) {
        throw file.problem(member.name(), "overlaps tensor '" + previous.name() + "'");
      }
      tensors.add(NpyHeader.read(file, member));
      // Headers deflate too, so a small archive could fill the heap with the names of structures.
      typeCharacters += tensors.getLast().dtype().name().length();
      Limits.check(file, "characters of types", typeCharacters, Limits.TYPE_CHARS);
      previous = member;
    }
    tensors.addAll(directory.unreadable);
    return tensors;
  }

  private void readEnd() throws ModelFileException {
    long end = findEnd();
    Cursor in = at(end + 10);
    long count = in.u16();
    in.skip(4); // The directory's size.
    long start = in.u32();
    if (end >= LOCATOR_64_BYTES && at(end - LOCATOR_64_BYTES).i32() == LOCATOR_64) {
      in = at(at(end - LOCATOR_64_BYTES + 8).i64());
      expect(in, END_64);
      in.skip(28); // Its size, versions, disks, and the count on this disk.
      count = in.i64();
      in.skip(8);
      start = in.i64();
    }
    Limits.check(file, "members", count, Limits.TENSORS);
    Cursor entries = new Cursor(file, checked(start), 64 << 10);
    for (long i = 0; i < count; i++) {
      readEntry(entries);
    }
    if (count > 0 && members.isEmpty() && unreadable.isEmpty()) {
      throw file.problem(
          isKeras
              ? ForeignFormats.KERAS_ZIP
              : "a zip archive with no .npy member; unpack it first");
    }
  }

  private long findEnd() throws ModelFileException {
    byte[] tail = new byte[(int) Math.min(file.size(), END_BYTES + 0xFFFF)];
    file.read(file.size() - tail.length, tail, 0, tail.length);
    int found = new String(tail, ISO_8859_1).lastIndexOf(END, tail.length - END_BYTES);
    if (found < 0) {
      throw file.problem(
          "truncated: its " + file.size() + " bytes end before the directory of the zip archive");
    }
    return file.size() - tail.length + found;
  }

  private void readEntry(Cursor in) throws ModelFileException {
    expect(in, ENTRY);
    in.skip(4); // Versions.
    int flags = in.u16();
    int method = in.u16();
    in.skip(4); // Time and date.
    long crc = in.u32();
    long storedBytes = in.u32();
    long bytes = in.u32();
    int nameBytes = in.u16();
    int extraBytes = in.u16();
    int commentBytes = in.u16();
    in.skip(8); // Disk and attributes.
    long local = in.u32();
    String path =
        decode(in.bytes(Limits.check(file, "bytes in a name", nameBytes, Limits.NAME_CHARS)));
    long extraEnd = in.position() + extraBytes;
    while (in.position() + 4 <= extraEnd) {
      int id = in.u16();
      int size = in.u16();
      if (id == EXTRA_64) {
        bytes = bytes == IN_EXTRA_64 ? in.i64() : bytes;
        storedBytes = storedBytes == IN_EXTRA_64 ? in.i64() : storedBytes;
        local = local == IN_EXTRA_64 ? in.i64() : local;
        break;
      }
      in.skip(Math.min(size, extraEnd - in.position()));
    }
    if (in.position() > extraEnd) {
      throw file.problem("the zip archive is damaged: '" + path + "' lacks its ZIP64 sizes");
    }
    in.skip(extraEnd - in.position() + commentBytes);

    if (path.endsWith("data.pkl")) {
      throw file.problem(ForeignFormats.PICKLE_ZIP);
    }
    isKeras |= path.endsWith(".weights.h5");
    // An archive made on macOS has a resource fork for each member.
    if (path.toLowerCase(Locale.ROOT).endsWith(".npy") && !path.startsWith("__MACOSX/")) {
      String name = path.substring(0, path.length() - ".npy".length());
      if ((flags & ENCRYPTED) != 0) {
        addUnreadable(name, "is encrypted");
      } else if (method != STORED && method != DEFLATED) {
        addUnreadable(
            name, "has the zip method " + method + "; only stored and deflated members are read");
      } else {
        add(new ZipMember(name, method == DEFLATED, findData(local), storedBytes, bytes, crc));
      }
    }
  }

  /** Not even its header can be read. */
  private void addUnreadable(String name, String why) {
    Layout layout = Layout.PLAIN.unreadable(why);
    unreadable.add(StoredTensor.unreadable(file, name, "unknown", new long[0], 0, layout));
  }

  /** The local entry's own sizes may be absent, and its extra field may differ. */
  private long findData(long local) throws ModelFileException {
    Cursor in = at(local);
    expect(in, LOCAL_ENTRY);
    in.skip(22);
    long variable = (long) in.u16() + in.u16();
    return in.position() + variable;
  }

  private void add(ZipMember member) throws ModelFileException {
    long stored = member.storedBytes();
    if (stored < 0 || stored > file.size() - member.offset()) {
      throw file.problem(
          member.name(),
          "is truncated: expected %s bytes at byte %s, but the file has %s"
              .formatted(Long.toUnsignedString(stored), member.offset(), file.size()));
    }
    if (member.isDeflated()
        ? member.bytes() < 0 || member.bytes() / MOST_INFLATION > stored
        : member.bytes() != stored) {
      throw file.problem(
          member.name(),
          "declares %s bytes, which its %s stored bytes cannot give"
              .formatted(Long.toUnsignedString(member.bytes()), stored));
    }
    members.add(member);
  }

  /** Many writers leave out the flag for UTF-8, so the bytes decide. */
  private static String decode(byte[] name) {
    try {
      return UTF_8.newDecoder().decode(ByteBuffer.wrap(name)).toString();
    } catch (CharacterCodingException _) {
      return new String(name, Charset.forName("IBM437", ISO_8859_1));
    }
  }

  private Cursor at(long offset) throws ModelFileException {
    return new Cursor(file, checked(offset), 64);
  }

  private long checked(long offset) throws ModelFileException {
    if (offset < 0 || offset > file.size()) {
      throw file.problem(
          "the zip archive is damaged: it points at byte %s of %s"
              .formatted(Long.toUnsignedString(offset), file.size()));
    }
    return offset;
  }

  private void expect(Cursor in, int signature) throws ModelFileException {
    if (in.i32() != signature) {
      throw file.problem(
          "the zip archive is damaged: no record starts at byte " + (in.position() - 4));
    }
  }
}
