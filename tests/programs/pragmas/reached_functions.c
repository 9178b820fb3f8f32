/* The second translation unit of reached_globals.c. */
#pragma offload_attribute(push, target(mic))
int call_count;
static int offset;

static int get_offset(void) { return offset; }

int add_offset(int value) {
  ++call_count;
  return value + get_offset();
}
#pragma offload_attribute(pop)

void set_offset(int value) { offset = value; }
