// What nearly every source of LAMMPS includes. Parsing it is most of a small
// file's compile.

#include "pointers.h"

#include <cmath>
#include <cstring>
#include <map>
