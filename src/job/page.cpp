#include "job/page.hpp"

#include <fstream>
#include <sstream>

#include "base/error.hpp"
#include "base/process.hpp"
#include "job/reason_texts.hpp"

namespace offramp {
namespace {

std::string read_page_file(const std::string& name) {
  const std::filesystem::path path = get_private_file("page/" + name);
  const std::ifstream file{path};
  if (!file) fail(ErrorCode::unavailable, "cannot read {}; reinstall Offramp", path.string());
  return (std::ostringstream{} << file.rdbuf()).str();
}

// Escapes "<", so that the data cannot close the script element.
std::string format_data_element(std::string_view kind, const Json& data) {
  std::string text;
  for (const char character : data.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    text += character == '<' ? "\\u003c" : std::string_view{&character, 1};
  }
  return fmt::format("<script type=\"application/json\" class=\"{}\">{}</script>\n", kind, text);
}

}  // namespace

std::string format_page_head(std::uint64_t job_id) {
  Json reasons = Json::object();
  for (const auto& [key, description] : reason_texts) reasons[key] = description;
  return fmt::format(R"(<!doctype html>
<html lang="en" data-launch="{:x}">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>Offramp report</title>
<style>
{}</style>
<script>
{}</script>
<body>
<noscript>This report needs JavaScript. For plain data, use --report FILE.json.</noscript>
{})",
                     job_id, read_page_file("report.css"),
                     read_page_file("report.js") + read_page_file("page.js"),
                     format_data_element("reasons", reasons));
}

std::string format_page_entry(const Json& report) { return format_data_element("report", report); }

}  // namespace offramp
