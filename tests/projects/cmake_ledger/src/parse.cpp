#include "ledger.h"

namespace {

class Scanner {
public:
  explicit Scanner(const char *Text) : At(Text) {}

  bool done() const { return *At == '\0'; }

  bool take(char Wanted) {
    if (*At != Wanted)
      return false;
    ++At;
    return true;
  }

  bool name(Name &Result) {
    Result = span('a', 'z');
    return Result.Length > 0;
  }

  bool cents(long &Result) {
    Name Whole = span('0', '9');
    if (Whole.Length == 0 || !take('.'))
      return false;
    Name Fraction = span('0', '9');
    Result = 100 * value(Whole) + value(Fraction);
    return Fraction.Length == 2;
  }

private:
  Name span(char Low, char High) {
    const char *Start = At;
    while (Low <= *At && *At <= High)
      ++At;
    return {Start, size_t(At - Start)};
  }

  static long value(Name Digits) {
    long Sum = 0;
    for (size_t I = 0; I < Digits.Length; ++I)
      Sum = 10 * Sum + (Digits.Text[I] - '0');
    return Sum;
  }

  const char *At;
};

} // namespace

bool parseTransfers(const char *Text, List<Transfer> &Transfers) {
  for (Scanner In(Text); !In.done();) {
    Transfer Move;
    if (!(In.name(Move.From) && In.take(' ') && In.name(Move.To) &&
          In.take(' ') && In.cents(Move.Cents) && In.take('\n')))
      return false;
    Transfers.add(Move);
  }
  return true;
}
