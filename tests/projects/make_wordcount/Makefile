CFLAGS ?= -Os
OBJECTS = src/table.o src/words.o

wordcount: main.o libcount.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ main.o libcount.a

libcount.a: $(OBJECTS)
	$(AR) rcs $@ $(OBJECTS)

%.o: %.c src/count.h
	$(CC) $(CFLAGS) -Isrc -c $< -o $@

check: wordcount
	./wordcount

clean:
	rm -f wordcount main.o libcount.a $(OBJECTS)

.PHONY: check clean
