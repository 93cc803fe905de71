/* Frameworks in the same process have their own LLVM, Protobuf and Abseil. */
{
  global: PyInit__native; GetPjrtApi; modelc_command;
  local: *;
};
