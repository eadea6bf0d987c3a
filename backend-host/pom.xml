<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>dev.sluice</groupId>
    <artifactId>sluice-parent</artifactId>
    <version>0.1.0-SNAPSHOT</version>
  </parent>

  <artifactId>sluice-backend-host</artifactId>
  <name>${project.artifactId}</name>
  <description>The host pool: RAM.</description>

  <properties>
    <maven.compiler.testRelease>${maven.compiler.release}</maven.compiler.testRelease>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dev.sluice</groupId>
      <artifactId>sluice-memory-api</artifactId>
    </dependency>
  </dependencies>
</project>
