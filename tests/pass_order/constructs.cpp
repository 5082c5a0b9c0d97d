// Uses what clang leaves for LLVM's passes to lower, or that a pass must not
// move. Each function prints a line.
#include <coroutine>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#define APART __attribute__((noinline))

static int destroyed;
struct Guard {
  int weight;
  ~Guard() { destroyed += weight; }
};

struct Numbers {
  struct promise_type {
    int value;
    Numbers get_return_object() { return {Handle::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int next) { return value = next, Pause(); }
    void return_void() {}
    void unhandled_exception() { value = -1; }
  };
  using Pause = std::suspend_always;
  using Handle = std::coroutine_handle<promise_type>;
  Handle handle;
  ~Numbers() { handle.destroy(); }
  bool next() { return handle.resume(), !handle.done(); }
  int value() { return handle.promise().value; }
};

static Numbers upto(int count) {
  Guard guard{1};
  for (int i = 0; i < count; i++)
    co_yield i;
}

Numbers odd_squares(int count) {
  for (Numbers all = upto(count); all.next();)
    if (all.value() & 1)
      co_yield all.value() * all.value();
  throw count;
}

APART void coroutines(int one) {
  int sum = 0;
  Numbers squares = odd_squares(9 * one);
  while (squares.next())
    sum += squares.value();
  for (Numbers few = upto(4 * one); few.next() && few.value() < 3;)
    sum += few.value();
  printf("coroutines %d %d %d\n", sum, squares.value(), destroyed);
}

thread_local int local = 5;

// It is resumed on another thread, where `local` is another variable.
Numbers migrating(int one) {
  local += one;
  co_yield local;
  if (one)
    local += 10;
  else
    local += 20;
  co_yield local;
}

APART void thread_locals(int one) {
  Numbers numbers = migrating(one);
  numbers.next();
  pthread_t thread;
  auto resume = [](void *it) { return ((Numbers *)it)->next() ? it : nullptr; };
  pthread_create(&thread, nullptr, resume, &numbers);
  pthread_join(thread, nullptr);
  printf("thread-locals %d %d\n", local, numbers.value());
}

static int risky(int x) {
  Guard guard{x};
  if (x % 3 == 0)
    throw x;
  if (x % 4 == 0)
    throw 0.5;
  return x;
}

APART void exceptions(int one) {
  int sum = destroyed = 0;
  for (int i = 1; i < 9 * one; i++)
    try {
      try {
        sum += risky(i);
      } catch (double) {
        sum += 100;
        throw;
      }
    } catch (int thrown) {
      sum += 1000 * thrown;
    } catch (...) {
      sum += 100000;
    }
  printf("exceptions %d %d\n", sum, destroyed);
}

template <int Scale> static double total(int count, ...) {
  va_list first, again;
  va_start(first, count);
  va_copy(again, first);
  double sum = va_arg(again, int);
  while (count--) {
    sum += Scale * va_arg(first, int);
    sum += va_arg(first, double);
  }
  va_end(again);
  va_end(first);
  return sum;
}

APART void varargs(int one) {
  printf("varargs %g %g\n", total<2>(2, one, 0.5, 3, 0.25),
         total<3>(7, 1, 1., 2, 2., 3, 3., 4, 4., 5, 5., 6, 6., one, 7.));
}

static jmp_buf buffer;
static void leave(int code) { longjmp(buffer, code); }

APART void long_jumps(int one) {
  volatile int visits = 0;
  int kept = one * 42;
  if (setjmp(buffer) < 3) {
    visits = visits + 1;
    leave(visits);
  }
  printf("setjmp %d %d\n", visits, kept);
}

static int counter, ready;

static void *count_up(void *) {
  while (!__atomic_load_n(&ready, __ATOMIC_ACQUIRE))
    sched_yield();
  for (int i = 0; i < 1000; i++) {
    int seen = __atomic_fetch_add(&counter, 1, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(&counter, &seen, seen + 2, true,
                                        __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
      continue;
  }
  return nullptr;
}

APART void atomics(int one) {
  pthread_t thread;
  pthread_create(&thread, nullptr, count_up, nullptr);
  __atomic_store_n(&ready, one, __ATOMIC_RELEASE);
  count_up(nullptr);
  pthread_join(thread, nullptr);
  printf("atomics %d\n", counter);
}

int main(int one, char **) {
  coroutines(one);
  thread_locals(one);
  exceptions(one);
  varargs(one);
  long_jumps(one);
  atomics(one);
}
