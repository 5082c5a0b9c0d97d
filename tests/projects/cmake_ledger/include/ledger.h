// Accounts, and transfers between them. Light on headers, so it builds fast.
#ifndef LEDGER_H
#define LEDGER_H

#include <string.h>

template <typename T> class List {
public:
  List() = default;
  List(const List &) = delete;
  ~List() { delete[] Items; }

  T *begin() const { return Items; }
  T *end() const { return Items + Size; }
  unsigned size() const { return Size; }

  T &add(const T &Item) {
    if (Size == Capacity)
      grow();
    return Items[Size++] = Item;
  }

  template <typename Predicate> T *find(Predicate Matches) const {
    for (T &Item : *this)
      if (Matches(Item))
        return &Item;
    return nullptr;
  }

private:
  void grow() {
    Capacity = Capacity ? 2 * Capacity : 2;
    T *Larger = new T[Capacity];
    for (unsigned I = 0; I < Size; ++I)
      Larger[I] = Items[I];
    delete[] Items;
    Items = Larger;
  }

  T *Items = nullptr;
  unsigned Size = 0, Capacity = 0;
};

struct Name {
  const char *Text = "";
  size_t Length = 0;

  Name() = default;
  Name(const char *Text) : Name(Text, strlen(Text)) {}
  Name(const char *Text, size_t Length) : Text(Text), Length(Length) {}
  bool operator==(const Name &Other) const {
    return Length == Other.Length && memcmp(Text, Other.Text, Length) == 0;
  }
};

struct Transfer {
  Name From, To;
  long Cents = 0;
};

class Ledger {
public:
  static Name title();
  void post(const Transfer &Move);
  long balance(Name Owner) const;
  Name richest() const;
  unsigned accounts() const { return Accounts.size(); }

private:
  struct Account {
    Name Owner;
    long Cents = 0;
  };
  Account *lookUp(Name Owner) const;
  Account &open(Name Owner);

  List<Account> Accounts;
};

/// Reads lines such as "cash rent 12.50". Returns false at a malformed one.
bool parseTransfers(const char *Text, List<Transfer> &Transfers);

#endif
