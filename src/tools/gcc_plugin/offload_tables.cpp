// A compiler plugin that makes a GCC without offloading emit the tables of regions and declared
// globals. Such a GCC still marks both, and still has the code that writes the tables.

// clang-format off: GCC's headers depend on their order.
#include <gcc-plugin.h>
#include <tree.h>
#include <stringpool.h>
#include <attribs.h>
#include <cgraph.h>
#include <omp-offload.h>
#include <diagnostic-core.h>
// clang-format on

namespace {

bool has_attribute(const char* name, tree declaration) {
  return lookup_attribute(name, DECL_ATTRIBUTES(declaration)) != NULL_TREE;
}

/// With -flto, only the attributes reach the link.
bool is_declared(const varpool_node& variable) {
  return variable.offloadable != 0 || has_attribute("omp declare target", variable.decl) ||
         has_attribute("omp declare target link", variable.decl);
}

/// A GPU's linker would reject such a variable, but the worker has a copy of every global.
void report_undeclared_globals(cgraph_node& function, hash_set<tree>& reported) {
  ipa_ref* reference = nullptr;
  for (unsigned index = 0; function.iterate_reference(index, reference) != nullptr; ++index) {
    const auto* variable = dyn_cast<varpool_node*>(reference->referred);
    if (variable == nullptr || is_declared(*variable)) continue;
    tree declaration = variable->decl;
    if (TREE_READONLY(declaration) || DECL_ARTIFICIAL(declaration) ||
        DECL_IN_SYSTEM_HEADER(declaration) || reported.add(declaration)) {
      continue;
    }
    inform(DECL_SOURCE_LOCATION(declaration),
           "device code uses %qD, which is not declared for the device; on the CPU worker it keeps "
           "its initial value",
           declaration);
  }
}

/// Runs after regions have been outlined, and before anything is inlined or removed.
void fill_offload_tables(void* /*event*/, void* /*data*/) {
  if (!vec_safe_is_empty(offload_funcs) || !vec_safe_is_empty(offload_vars)) return;
  const auto add_entry = [](vec<tree, va_gc>*& table, symtab_node& symbol) {
    if (!DECL_EXTERNAL(symbol.decl)) symbol.force_output = 1;
    vec_safe_push(table, symbol.decl);
  };
  hash_set<tree> reported;
  cgraph_node* function = nullptr;
  FOR_EACH_DEFINED_FUNCTION(function) {
    if (function->offloadable != 0 && !in_lto_p) report_undeclared_globals(*function, reported);
    if (has_attribute("omp target entrypoint", function->decl)) add_entry(offload_funcs, *function);
    if (has_attribute("omp declare target indirect", function->decl))
      add_entry(offload_ind_funcs, *function);
  }
  varpool_node* variable = nullptr;
  FOR_EACH_VARIABLE(variable) {
    // An external one is listed too, because another compiler may have compiled its definition.
    const bool is_thread_local = DECL_THREAD_LOCAL_P(variable->decl);
    if (is_declared(*variable) && variable->alias == 0 &&
        DECL_SIZE_UNIT(variable->decl) != NULL_TREE && !is_thread_local) {
      add_entry(offload_vars, *variable);
    }
  }
}

}  // namespace

[[gnu::visibility("default")]] int plugin_is_GPL_compatible;  // NOLINT: GCC requires this name

[[gnu::visibility("default")]] int plugin_init(plugin_name_args* plugin,
                                               plugin_gcc_version* /*version*/) {
  register_callback(plugin->base_name, PLUGIN_ALL_IPA_PASSES_START, fill_offload_tables, nullptr);
  return 0;
}
