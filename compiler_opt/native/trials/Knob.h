#ifndef KNOB_H
#define KNOB_H
#include <cstdlib>
#include <string>
inline std::string knobText(const char *N, const char *D) { const char *V = getenv((std::string("K_") + N).c_str()); return V ? V : D; }
inline double knobValue(const char *N, double D) { const char *V = getenv((std::string("K_") + N).c_str()); return V ? atof(V) : D; }
#define KNOB(N, D) ([] { static double V = knobValue(#N, D); return V; }())
#endif
