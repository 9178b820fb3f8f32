#include "frontends/pragmas/translator/directive.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.hpp"

namespace offramp::pragmas {
namespace {

class Parser {
 public:
  Parser(const Token& pragma, Tokens tokens) : pragma_{pragma}, remaining_{tokens} {}

  Directive parse_directive() {
    const std::string name = get_pragma_name(pragma_);
    if (name != "offload" && name != "offload_transfer" && name != "offload_wait") {
      throw SourceError{pragma_,
                        "'#pragma {}' is unknown; write offload, offload_transfer, offload_wait or "
                        "offload_attribute",
                        name};
    }
    Directive directive{.has_block = name == "offload"};
    std::set<std::string> seen;
    while (!remaining_.empty()) {
      if (accept(",") || accept(";")) continue;
      const std::string clause = parse_keyword();
      const bool is_repeatable = clause == "wait" || is_data_clause(clause);
      if (!seen.insert(clause).second && !is_repeatable)
        throw SourceError{pragma_, "clause '{}' is given twice; keep one", clause};
      add_clause(clause, directive);
    }
    if (!seen.contains("target"))
      throw SourceError{pragma_, "missing target clause; write '#pragma {} target(mic)'", name};
    if (directive.is_optional && directive.is_mandatory) {
      throw SourceError{pragma_, "'optional' and 'mandatory' are mutually exclusive; keep one"};
    }
    if (name == "offload_wait" &&
        (directive.waits.empty() || !directive.clauses.empty() || !directive.signal.empty())) {
      throw SourceError{
          pragma_,
          "offload_wait requires a wait clause and accepts no data or signal clause; write "
          "'#pragma offload_wait target(mic:0) wait(tag)', or transfer data with offload_transfer"};
    }
    return directive;
  }

 private:
  static bool is_data_clause(std::string_view word) {
    return word == "in" || word == "out" || word == "inout" || word == "nocopy";
  }

  void add_clause(const std::string& clause, Directive& directive) {
    if (clause == "target") {
      const Tokens target = parse_group(clause);
      const std::vector<Tokens> parts = split_tokens(target, ":");
      if (parts.size() > 2 || normalize_text(get_text(parts[0])) != "mic" || parts.back().empty()) {
        throw SourceError{pragma_,
                          "target '{}' is not supported; write target(mic) or target(mic:n)",
                          get_text(target)};
      }
      if (parts.size() == 2) directive.target = get_text(parts[1]);
    } else if (is_data_clause(clause)) {
      Parser list{pragma_, parse_group(clause)};
      while (!list.remaining_.empty()) {
        list.add_references(
            {.copies_in = clause.starts_with("in"), .copies_out = clause.ends_with("out")},
            directive.clauses);
      }
    } else if (clause == "wait") {
      for (const Tokens tag : split_tokens(parse_group(clause), ","))
        directive.waits.push_back(get_text(tag));
    } else if (clause == "if" || clause == "status" || clause == "signal") {
      (clause == "if"       ? directive.condition
       : clause == "status" ? directive.status
                            : directive.signal) = get_text(parse_group(clause));
    } else if (clause == "default" && get_text(parse_group(clause)) == "shared") {
      return;  // variables that no clause names are inout already
    } else if (clause == "optional" || clause == "mandatory") {
      (clause == "optional" ? directive.is_optional : directive.is_mandatory) = true;
    } else {
      throw SourceError{pragma_,
                        "'{}' is not a supported clause; expected one of target, if, in, out, "
                        "inout, nocopy, signal, wait, status, optional and mandatory",
                        clause};
    }
  }

  /// `a, b : modifiers`
  void add_references(Clause clause, std::vector<Clause>& clauses) {
    std::vector<Reference> references{parse_reference()};
    while (accept(",")) references.push_back(parse_reference());
    if (!remaining_.empty() && !accept(":")) {
      throw SourceError{
          pragma_,
          "'{}' cannot follow '{}'; a clause names variables, members and sections, as in "
          "in(s.p[0:n] : modifiers). Copy any other pointer to a variable first",
          remaining_[0].text, references.back().name};
    }
    while (!remaining_.empty() && !starts_another_list()) {
      if (!accept(",") && !accept(":")) add_modifier(parse_keyword(), clause);
    }
    accept(",");
    if (clause.into && (clause.copies_in == clause.copies_out || references.size() > 1)) {
      throw SourceError{pragma_,
                        "'into' requires exactly one variable in an in or out clause, as in "
                        "in(a[0:n] : into(b[0:n]))"};
    }
    for (Reference& reference : references) {
      clause.reference = std::move(reference);
      clauses.push_back(clause);
    }
  }

  bool starts_another_list() const {
    return remaining_.size() > 2 && remaining_[0] == "," &&
           (remaining_[2] == ":" || remaining_[2] == "[");
  }

  void add_modifier(const std::string& word, Clause& clause) {
    for (const auto& [name, expression] : {std::pair{"length", &clause.length},
                                           {"alloc_if", &clause.alloc_if},
                                           {"free_if", &clause.free_if},
                                           {"align", &clause.align}}) {
      if (word == name) return void(*expression = get_text(parse_group(word)));
    }
    if (word == "into") {
      clause.into = Parser{pragma_, parse_group(word)}.parse_single_reference();
    } else if (word == "alloc") {
      Parser section{pragma_, parse_group(word)};
      clause.alloc = section.remaining_[0] == "[" ? section.parse_subscripts()
                                                  : section.parse_single_reference().subscripts;
    } else if (word == "targetptr" || word == "preallocated") {
      (word == "targetptr" ? clause.is_targetptr : clause.is_preallocated) = true;
    } else {
      throw SourceError{pragma_,
                        "'{}' is not a supported modifier; expected one of length, alloc_if, "
                        "free_if, align, alloc, into, targetptr and preallocated",
                        word};
    }
  }

  Reference parse_single_reference() {
    Reference result = parse_reference();
    if (!remaining_.empty())
      throw SourceError{pragma_,
                        "'{}' cannot follow '{}'; write one array or section, as in p[0:n]",
                        remaining_[0].text, result.name};
    return result;
  }

  Reference parse_reference() {
    Reference result;
    if (accept("*")) {
      result = parse_reference();
      result.subscripts.push_back({.count = "1"});
      return result;
    }
    if (!remaining_.empty() && remaining_[0] == "(") {
      result = Parser{pragma_, parse_group("(")}.parse_single_reference();
    } else {
      if (accept("this")) accept("->");
      result.variable = accept("::") ? "::" + parse_name() : parse_name();
      if (!remaining_.empty() && remaining_[0] == "<") {
        const auto end = std::ranges::find(remaining_, "::", &Token::text);
        result.variable += get_text(Tokens{remaining_.begin(), end});
        remaining_ = {end, remaining_.end()};
      }
      while (accept("::")) result.variable += "::" + parse_name();
      result.name = result.variable;
    }
    while (result.subscripts.empty() && accept(".")) result.name += '.' + parse_name();
    for (Subscript& subscript : parse_subscripts())
      result.subscripts.push_back(std::move(subscript));
    return result;
  }

  std::vector<Subscript> parse_subscripts() {
    std::vector<Subscript> result;
    while (!remaining_.empty() && remaining_[0] == "[") {
      const std::vector<Tokens> parts = split_tokens(parse_group("["), ":");
      const bool is_whole = parts.size() == 2 && parts[0].empty() && parts[1].empty();
      if (parts.size() > 3 ||
          (!is_whole && std::ranges::any_of(parts.begin() + 1, parts.end(), &Tokens::empty))) {
        throw SourceError{pragma_,
                          "invalid section: expected [start:count], [start:count:stride] or [:]"};
      }
      Subscript& subscript = result.emplace_back();
      if (!parts[0].empty()) subscript.start = get_text(parts[0]);
      subscript.count = parts.size() > 1 ? get_text(parts[1]) : "1";
      if (parts.size() > 2) subscript.step = get_text(parts[2]);
    }
    return result;
  }

  bool accept(std::string_view text) {
    if (remaining_.empty() || remaining_[0] != text) return false;
    remaining_ = remaining_.subspan(1);
    return true;
  }

  std::string parse_name() {
    if (remaining_.empty() || !remaining_[0].is_word()) {
      throw SourceError{pragma_,
                        "expected a name before '{}'; clauses look like target(mic:0) in(p : "
                        "length(n)) wait(tag)",
                        remaining_.empty() ? ")" : remaining_[0].text};
    }
    return std::string{std::exchange(remaining_, remaining_.subspan(1))[0].text};
  }

  std::string parse_keyword() { return normalize_text(parse_name()); }

  /// Consumes the next bracketed group and returns its contents.
  Tokens parse_group(std::string_view keyword) {
    const std::size_t end = !remaining_.empty() && (remaining_[0] == "(" || remaining_[0] == "[")
                                ? skip_group(remaining_, 0)
                                : 0;
    if (end < 3)
      throw SourceError{pragma_, "'{0}' requires an argument in parentheses, as in {0}(x)",
                        keyword};
    return std::exchange(remaining_, remaining_.subspan(end)).subspan(1, end - 2);
  }

  const Token& pragma_;
  Tokens remaining_;
};

}  // namespace

Directive parse_directive(const Token& pragma, Tokens clauses) {
  return Parser{pragma, clauses}.parse_directive();
}

}  // namespace offramp::pragmas
