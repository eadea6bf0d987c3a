package dev.sluice.cli.command;

import dev.sluice.Buffer;
import dev.sluice.Scope;
import dev.sluice.traces.Trace;
import java.util.HashMap;
import java.util.Map;
import org.eclipse.collections.api.map.primitive.MutableIntObjectMap;
import org.eclipse.collections.impl.map.mutable.primitive.IntObjectHashMap;
import org.jspecify.annotations.Nullable;

/** The scopes of a replay. Each is open while it owns a buffer, since a server names very many. */
final class ReplayScopes {
  private static final class Owner {
    final String name;
    final Scope scope;
    int buffers;

    Owner(String name) {
      this.name = name;
      scope = Scope.open(name);
    }
  }

  private final Map<String, Owner> byName = new HashMap<>();
  private final MutableIntObjectMap<Owner> byBuffer = new IntObjectHashMap<>();

  void label(Buffer buffer, Trace.Label label) {
    buffer.tag(label.tag());
    Owner before = byBuffer.get(label.buffer());
    if (label.scope().isEmpty()) {
      if (before != null) {
        before.scope.release(buffer);
        leave(byBuffer.remove(label.buffer()));
      }
    } else if (before == null || !before.name.equals(label.scope())) {
      Owner owner = byName.computeIfAbsent(label.scope(), Owner::new);
      owner.scope.take(buffer);
      owner.buffers++;
      leave(byBuffer.put(label.buffer(), owner));
    }
  }

  void closed(int buffer) {
    if (!byBuffer.isEmpty()) {
      leave(byBuffer.remove(buffer));
    }
  }

  private void leave(@Nullable Owner owner) {
    if (owner != null && --owner.buffers == 0) {
      byName.remove(owner.name);
      owner.scope.close();
    }
  }
}
