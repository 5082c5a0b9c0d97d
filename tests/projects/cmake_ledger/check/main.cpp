#include "ledger.h"

#include <stdio.h>

static int Failures;

static void check(bool Holds, const char *What) {
  if (!Holds) {
    printf("failed: %s\n", What);
    ++Failures;
  }
}

int main() {
  List<Transfer> Transfers;
  check(parseTransfers("bank cash 100.00\ncash rent 62.50\ncash food 7.25\n",
                       Transfers),
        "parsing");
  Ledger Book;
  for (const Transfer &Move : Transfers)
    Book.post(Move);
  check(Book.accounts() == 4, "accounts");
  check(Book.balance("cash") == 3025, "balance");
  check(Book.balance("bank") == -10000, "debt");
  check(Book.balance("nobody") == 0, "unknown account");
  check(Book.richest() == "rent", "richest");
  check(Ledger::title() == "General ledger", "title");
  check(!parseTransfers("cash rent 1.5\n", Transfers), "malformed amount");
  if (Failures == 0)
    puts("ok");
  return Failures;
}
