import com.google.common.hash.BloomFilter;
import com.google.common.hash.Funnels;
import java.util.SplittableRandom;

/** `GuavaPeer add|query` times Guava on the work of library.rs, and reports like it. */
public class GuavaPeer {
  public static void main(String[] arguments) {
    long[] keys = new SplittableRandom(1).longs(50_000_000).toArray();
    var filter = BloomFilter.create(Funnels.longFunnel(), keys.length, 0.01);
    long began = System.nanoTime(), count = 0;
    for (long key : keys) {
      count += filter.put(key) ? 1 : 0;
    }
    if (arguments[0].equals("query")) {
      began = System.nanoTime();
      count = 0;
      for (long key : keys) {
        count += filter.mightContain(key & ~1L) ? 1 : 0;
      }
    }
    System.err.println("seconds " + (System.nanoTime() - began) / 1e9);
    System.out.println(count);
  }
}
