// What the Fortran module calls. Array descriptors differ between Fortran compilers, so this file
// is compiled with the ISO_Fortran_binding.h of the one in use.
#include <ISO_Fortran_binding.h>
#include <offramp/offramp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef const CFI_cdesc_t* Array;

enum { max_value_bytes = 1024, max_arg_count = 256, invalid_kind = -1 };

/// Stores a copy of a string's or structure's bytes, because the source expression is destroyed
/// before the launch. For an invalid argument, `arg.host` is the error message.
typedef struct {
  offramp_arg arg;
  char bytes[max_value_bytes];
} Arg;
_Static_assert(sizeof(Arg) == 136 * sizeof(int64_t), "the size that offramp.f90 gives it");

static const char temporary_copy_error[] =
    "the compiler passed a temporary copy of this array, as for an expression or a component such "
    "as q%y; pass a whole variable or a section of one, or transfer it with a buffer (into=, "
    "from=)";

static _Thread_local const char* binding_error;

static void report_result(offramp_status status, const char* message, int* stat) {
  if (status != OFFRAMP_OK) binding_error = message;
  if (stat != NULL) *stat = (int)status;
  if (stat != NULL || status == OFFRAMP_OK) return;
  fprintf(stderr, "offramp: %s\n", message != NULL ? message : offramp_error());
  exit(EXIT_FAILURE);
}

static void report_status(offramp_status status, int* stat) { report_result(status, NULL, stat); }
static void report_bad_argument(const char* message, int* stat) {
  report_result(OFFRAMP_BAD_ARGUMENT, message, stat);
}

static size_t get_trimmed_length(Array text) {
  size_t length = text->elem_len;
  while (length > 0 && ((const char*)text->base_addr)[length - 1] == ' ') --length;
  return length;
}

/// Returns a trimmed, null-terminated copy that the caller must free.
static char* to_c_string(Array text) {
  return text == NULL || text->elem_len == 0 ? calloc(1, 1)
                                             : strndup(text->base_addr, get_trimmed_length(text));
}

/// A strided array as planes of lines of contiguous bytes.
typedef struct {
  size_t counts[3];
  size_t pitches[3];
  const char* error;
} Layout;

static Layout get_layout(Array array) {
  Layout layout = {{array->elem_len, 1, 1}, {1, 0, 0}, NULL};
  for (int level = 0, i = 0; i < array->rank; ++i) {
    const CFI_dim_t dimension = array->dim[i];
    if (dimension.extent == 0) return (Layout){{0, 1, 1}, {1, 0, 0}, NULL};
    if (dimension.extent == 1) continue;
    if (dimension.extent < 0) layout.error = "array is assumed-size: its extent is unknown";
    if (dimension.sm < 0) layout.error = "array section has a negative stride";
    if ((size_t)dimension.sm == layout.counts[level] * layout.pitches[level]) {
      layout.counts[level] *= dimension.extent;
    } else if (level < 2) {
      layout.counts[++level] = dimension.extent;
      layout.pitches[level] = dimension.sm;
    } else {
      layout.error = "array section is strided in more than 2 dimensions";
    }
  }
  return layout;
}

static Layout get_contiguous_layout(Array array) {
  Layout layout = get_layout(array);
  if (layout.counts[1] > 1) layout.error = "array is strided: expected a contiguous array";
  return layout;
}

static int32_t get_type_code(Array array) {
  const int32_t bytes = (int32_t)array->elem_len;
  const CFI_type_t type = array->type;
  if (type == CFI_type_float || type == CFI_type_double) return OFFRAMP_TYPE('f', bytes);
  if (type == CFI_type_float_Complex || type == CFI_type_double_Complex)
    return OFFRAMP_TYPE('c', bytes);
  const bool is_integer = type == CFI_type_int8_t || type == CFI_type_int16_t ||
                          type == CFI_type_int32_t || type == CFI_type_int64_t;
  return is_integer ? OFFRAMP_TYPE('i', bytes) : 0;
}

static bool is_logical(Array array) {
#ifdef CFI_type_Logical  // gfortran's code for a logical of any kind
  return (array->type & CFI_type_mask) == CFI_type_Logical;
#else
  return array->type == CFI_type_Bool;
#endif
}

/// Not bind(c), so `array` is the compiler's own descriptor. gfortran gives an assumed-rank dummy
/// lower bounds of 1, except for a temporary copy, whose bounds start at 0.
bool offramp_is_temporary_(const void* array) {
#ifdef CFI_type_Logical
  const struct {  // libgfortran's gfc_array, as since GCC 8
    void* base_address;
    size_t offset, element_bytes;
    int version;
    signed char rank, type;
    short attribute;
    ptrdiff_t span, first_stride, first_lower_bound;
  }* descriptor = array;
  return descriptor->rank > 0 && descriptor->first_lower_bound == 0;
#else
  (void)array;
  return false;
#endif
}

static Arg make_invalid_arg(const char* error) {
  return (Arg){{.kind = invalid_kind, .host = error}, ""};
}

Arg offramp_f_array(int kind_index, Array array, bool is_copy) {
  static const offramp_arg_kind kinds[] = {OFFRAMP_RESIDENT, OFFRAMP_IN, OFFRAMP_OUT,
                                           OFFRAMP_INOUT};
  const Layout layout = get_contiguous_layout(array);
  if (is_copy) return make_invalid_arg(temporary_copy_error);
  if (layout.error != NULL) return make_invalid_arg(layout.error);
  Arg result = {offramp_host(kinds[kind_index], array->base_addr, layout.counts[0]), ""};
  result.arg.type = get_type_code(array);
  return result;
}

Arg offramp_f_whole(offramp_buffer buffer) { return (Arg){offramp_whole(buffer), ""}; }
Arg offramp_f_result(offramp_result* handle) {
  return (Arg){offramp_host(OFFRAMP_RESULT, handle, 0), ""};
}

Arg offramp_f_value(Array scalar) {
  if (scalar->rank != 0)
    return make_invalid_arg(
        "offramp_value takes a scalar: pass an array with offramp_in, offramp_out, offramp_inout "
        "or offramp_resident");
  const void* value = scalar->base_addr;
  // clang-format off
  switch (get_type_code(scalar)) {
    case OFFRAMP_TYPE('i', 1):  return (Arg){offramp_int(*(const int8_t*)value), ""};
    case OFFRAMP_TYPE('i', 2):  return (Arg){offramp_int(*(const int16_t*)value), ""};
    case OFFRAMP_TYPE('i', 4):  return (Arg){offramp_int(*(const int32_t*)value), ""};
    case OFFRAMP_TYPE('i', 8):  return (Arg){offramp_int(*(const int64_t*)value), ""};
    case OFFRAMP_TYPE('f', 4):  return (Arg){offramp_real(*(const float*)value, 0), ""};
    case OFFRAMP_TYPE('f', 8):  return (Arg){offramp_real(*(const double*)value, 0), ""};
    case OFFRAMP_TYPE('c', 8):  return (Arg){offramp_real(*(const float*)value, ((const float*)value)[1]), ""};
    case OFFRAMP_TYPE('c', 16): return (Arg){offramp_real(*(const double*)value, ((const double*)value)[1]), ""};
    default: break;
  }
  // clang-format on
  if (is_logical(scalar)) return (Arg){offramp_int(*(const char*)value != 0), ""};
  const bool is_text = scalar->type == CFI_type_char;
  const size_t bytes = is_text ? get_trimmed_length(scalar) : scalar->elem_len;
  if (bytes > max_value_bytes)
    return make_invalid_arg("offramp_value: the string or structure exceeds 1024 bytes");
  Arg result = {offramp_host(is_text ? OFFRAMP_TEXT : OFFRAMP_VALUE, NULL, bytes), ""};
  if (bytes > 0) memcpy(result.bytes, value, bytes);
  return result;
}

static size_t get_element_count(Array args) { return args == NULL ? 0 : args->dim[0].extent; }

/// Returns false, after reporting the error, if an argument is invalid.
static bool unpack_args(const Arg* args, size_t count, offramp_arg* unpacked, int* stat) {
  if (count > max_arg_count)
    return report_bad_argument("size(args) exceeds the maximum of 256", stat), false;
  for (size_t i = 0; i < count; ++i) {
    const int kind = args[i].arg.kind;
    if (kind == invalid_kind) return report_bad_argument(args[i].arg.host, stat), false;
    unpacked[i] = args[i].arg;
    if (kind == OFFRAMP_TEXT || kind == OFFRAMP_VALUE) unpacked[i].host = args[i].bytes;
  }
  return true;
}

void offramp_f_error(Array text) {
  const char* message = binding_error != NULL ? binding_error : offramp_error();
  memset(text->base_addr, ' ', text->elem_len);
  memcpy(text->base_addr, message, strnlen(message, text->elem_len));
}

void offramp_f_open(offramp_device* device, Array name, int* stat) {
  char* text = to_c_string(name);
  report_status(offramp_open(text, device), stat);
  free(text);
}

void offramp_f_query(offramp_handle owner, offramp_device_info* info, int* stat) {
  report_status(offramp_query(owner, info), stat);
}

void offramp_f_create_stream(offramp_handle owner, offramp_stream* stream, int* stat) {
  report_status(offramp_create_stream(owner, stream), stat);
}

void offramp_f_release(offramp_handle handle, int* stat) {
  report_status(offramp_release(handle), stat);
}

void offramp_f_record(offramp_stream stream, offramp_event* event, int* stat) {
  report_status(offramp_record(stream, event), stat);
}

void offramp_f_wait(const offramp_event* event, const double* seconds, int* stat) {
  report_status(offramp_wait(*event, seconds != NULL ? *seconds : -1), stat);
}

void offramp_f_finish(offramp_stream stream, int* stat) {
  report_status(offramp_finish(stream), stat);
}

void offramp_f_after(offramp_stream stream, const offramp_event* event, int* stat) {
  report_status(offramp_after(stream, *event), stat);
}

void offramp_f_allocate(offramp_handle owner, size_t bytes, offramp_buffer* buffer, int* stat) {
  report_status(offramp_allocate(owner, bytes, buffer), stat);
}

void offramp_f_map(offramp_handle owner, Array array, bool is_copy, offramp_buffer* buffer,
                   int* stat) {
  const Layout layout = get_contiguous_layout(array);
  if (is_copy) return report_bad_argument(temporary_copy_error, stat);
  if (layout.error != NULL) return report_bad_argument(layout.error, stat);
  report_status(offramp_map(owner, array->base_addr, layout.counts[0], buffer), stat);
}

static size_t get_offset_or_zero(const size_t* offset) { return offset != NULL ? *offset : 0; }

void offramp_f_transfer(bool is_upload, offramp_stream stream, Array array, bool is_copy,
                        const offramp_buffer* buffer, const size_t* offset, offramp_event* done,
                        int* stat) {
  const Layout layout = get_layout(array);
  if (is_copy && buffer == NULL) return report_bad_argument(temporary_copy_error, stat);
  if (layout.error != NULL) return report_bad_argument(layout.error, stat);
  const offramp_place host = {0, array->base_addr, 0, 0, layout.pitches[1], layout.pitches[2]};
  offramp_place device = host;
  device.mapped = 1;
  if (buffer != NULL)
    device = (offramp_place){.buffer = *buffer, .offset = get_offset_or_zero(offset)};
  offramp_event event = {0};
  offramp_status status =
      offramp_copy(stream, is_upload ? &device : &host, is_upload ? &host : &device,
                   layout.counts[0], layout.counts[1], layout.counts[2], &event);
  if (done != NULL) *done = event;
  if (status == OFFRAMP_OK && is_copy)
    status = offramp_wait(event, -1);  // the temporary is freed on return
  report_status(status, stat);
}

void offramp_f_copy(offramp_stream stream, offramp_buffer to, offramp_buffer from, size_t bytes,
                    const size_t* to_offset, const size_t* from_offset, offramp_event* done,
                    int* stat) {
  const offramp_place target = {.buffer = to, .offset = get_offset_or_zero(to_offset)};
  const offramp_place source = {.buffer = from, .offset = get_offset_or_zero(from_offset)};
  report_status(offramp_copy(stream, &target, &source, bytes, 1, 1, done), stat);
}

void offramp_f_find_kernel(Array library, Array name, const offramp_kernel** kernel, int* stat) {
  char* texts[] = {to_c_string(library), to_c_string(name)};
  report_status(offramp_find_kernel(texts[0], texts[1], kernel), stat);
  free(texts[0]);
  free(texts[1]);
}

void offramp_f_launch(offramp_stream stream, const offramp_kernel* const* kernel, Array args,
                      offramp_event* done, int* stat) {
  offramp_arg unpacked[max_arg_count];
  if (args != NULL && !unpack_args(args->base_addr, get_element_count(args), unpacked, stat))
    return;
  report_status(offramp_launch(stream, *kernel, unpacked, get_element_count(args), done), stat);
}

void offramp_f_call(offramp_stream stream, Array routine, Array args, offramp_event* done,
                    int* stat) {
  offramp_arg unpacked[max_arg_count];
  if (!unpack_args(args->base_addr, get_element_count(args), unpacked, stat)) return;
  char* name = to_c_string(routine);
  report_status(offramp_call(stream, name, unpacked, get_element_count(args), done), stat);
  free(name);
}

void offramp_f_fft(offramp_stream stream, offramp_fft_kind kind, int real_kind, Array sizes,
                   const Arg* input, const Arg* output, offramp_event* done, int* stat) {
  offramp_arg arrays[2];
  if (!unpack_args(input, 1, &arrays[0], stat) || !unpack_args(output, 1, &arrays[1], stat)) return;
  const int rank = (int)get_element_count(sizes);
  int64_t reversed[3] = {0};
  for (int i = 0; i < rank && i < 3; ++i)
    reversed[i] = ((const int*)sizes->base_addr)[rank - 1 - i];
  report_status(offramp_fft(stream, kind, real_kind, rank, reversed, &arrays[0], &arrays[1], done),
                stat);
}

void offramp_f_result_size(offramp_result result, size_t* bytes, int* stat) {
  *bytes = 0;
  report_status(offramp_result_size(result, bytes), stat);
}

void offramp_f_result_read(offramp_result result, Array array, int* stat) {
  const Layout layout = get_contiguous_layout(array);
  if (layout.error != NULL) return report_bad_argument(layout.error, stat);
  report_status(
      offramp_result_read(result, array->base_addr, layout.counts[0], get_type_code(array)), stat);
}

void offramp_f_result_buffer(offramp_result result, offramp_buffer* buffer, int* stat) {
  report_status(offramp_result_buffer(result, buffer), stat);
}
