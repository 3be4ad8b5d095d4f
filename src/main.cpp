#include "lockstep/cli/run.h"

int main(int argc, char** argv) { return static_cast<int>(lockstep::cli::run(argc, argv)); }
