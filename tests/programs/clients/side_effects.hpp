// A static object with every side effect that a worker must not repeat.
#pragma once

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>

namespace {

struct SideEffects {
  explicit SideEffects(const char* name) {
    if (std::getenv("SIDE_EFFECTS") == nullptr) return;
    std::string line;
    std::getline(std::cin, line);
    std::fstream{"settings"} >> setting;
    log.open(std::string{name} + ".log");
    if (!(log << "read " << line << std::endl)) std::abort();  // NOLINT(performance-avoid-endl)
    std::cout << name << " starts\n";
    std::cerr << name << " warns\n";
    if (std::system("echo shell >> shell.log") != 0) std::abort();
    if (line.empty() && std::getenv("NEEDS_INPUT") != nullptr) std::abort();
  }

  int setting = 0;
  std::ofstream log;
};

}  // namespace
