import com.google.common.hash.BloomFilter;
import com.google.common.hash.Funnel;
import com.google.common.hash.Funnels;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.Function;

/** For each funnel and strategy: fills a filter with Guava, and asks Guava about one of ours. */
public class GuavaReference {
  static <T> void compare(String name, Funnel<? super T> funnel, Function<String, T> parse) throws Exception {
    for (int strategy = 0; strategy < 2; strategy++) {
      var empty = new ByteArrayOutputStream();
      BloomFilter.create(funnel, 3000, 0.02).writeTo(empty);
      byte[] bytes = empty.toByteArray();
      bytes[0] = (byte) strategy;
      BloomFilter<T> theirs = BloomFilter.readFrom(new ByteArrayInputStream(bytes), funnel);
      BloomFilter<T> ours = BloomFilter.readFrom(Files.newInputStream(Path.of("ours-" + name + strategy)), funnel);
      Files.readAllLines(Path.of(name + ".added")).forEach(key -> theirs.put(parse.apply(key)));
      try (var file = Files.newOutputStream(Path.of("theirs-" + name + strategy))) {
        theirs.writeTo(file);
      }
      var asked = Files.readAllLines(Path.of(name + ".asked")).stream();
      Files.write(Path.of("passed-" + name + strategy), asked.filter(key -> ours.mightContain(parse.apply(key))).toList());
    }
  }

  public static void main(String[] sizes) throws Exception {
    compare("utf8", Funnels.stringFunnel(StandardCharsets.UTF_8), key -> key);
    compare("utf16", Funnels.unencodedCharsFunnel(), key -> key);
    compare("int", Funnels.integerFunnel(), Integer::valueOf);
    compare("long", Funnels.longFunnel(), Long::valueOf);
    for (String size : sizes) {
      String[] parts = size.split("@");
      try (var file = Files.newOutputStream(Path.of("theirs-" + size))) {
        BloomFilter.create(Funnels.longFunnel(), Long.parseLong(parts[0]), Double.parseDouble(parts[1])).writeTo(file);
      }
    }
  }
}
