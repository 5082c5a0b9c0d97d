#include "ledger.h"

Name Ledger::title() { return LEDGER_TITLE; }

Ledger::Account *Ledger::lookUp(Name Owner) const {
  return Accounts.find([&](const Account &A) { return A.Owner == Owner; });
}

Ledger::Account &Ledger::open(Name Owner) {
  Account *Known = lookUp(Owner);
  return Known ? *Known : Accounts.add({Owner, 0});
}

void Ledger::post(const Transfer &Move) {
  open(Move.From).Cents -= Move.Cents;
  open(Move.To).Cents += Move.Cents;
}

long Ledger::balance(Name Owner) const {
  const Account *Known = lookUp(Owner);
  return Known ? Known->Cents : 0;
}

Name Ledger::richest() const {
  Account Best;
  for (const Account &A : Accounts)
    if (A.Cents > Best.Cents)
      Best = A;
  return Best.Owner;
}
