# For llama-cpp-python's build, which forces llama.cpp's common library on. hive never loads it.
set(LLAMA_BUILD_COMMON OFF)
